"""`edgewit device ui`."""

from contextlib import ExitStack
from pathlib import Path

import click

from ...texts.reading.tables import Columns
from ..options.columns import column_options
from ..output import json_option, progress_bar, say, show
from ..running import until_interrupted, wait_for_ever
from . import home_option


@click.command(epilog="Example: edgewit device ui --file jokes.txt")
@click.option(
    "--file",
    type=click.Path(path_type=Path),
    help="The texts to rank: a table with a text column, or plain lines. By default, the bundled sample.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8471, show_default=True, help="0 picks a free one."
)
@column_options(label=False, user=False)
@home_option
@json_option
def ui(file: Path | None, port: int, columns: Columns, home: Path | None, as_json: bool) -> None:
    """Serve a private page to rate texts on, and to see what has left this device."""
    from ...device_app.owner_page.app import serving_page
    from ...device_app.store import default_home
    from ...texts.datasets.sample import load_sample
    from ...texts.reading.examples import read_texts

    if file is None:
        say("Ranking the bundled sample, which is model-written. For your own texts, pass --file.")
    texts = read_texts(file, columns) if file else [item.text for item in load_sample()]
    home = home.expanduser() if home else default_home()
    with until_interrupted(), ExitStack() as stack:
        with progress_bar("Encoding") as progress:
            url = stack.enter_context(serving_page(home, texts, port, progress))
        show(as_json, {"url": url}, f"Open {url}")
        say("Only this machine can reach it, and only with that whole address. Ctrl-C stops it.")
        wait_for_ever()
