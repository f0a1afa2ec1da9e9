"""`edgewit device ui`."""

from contextlib import ExitStack
from pathlib import Path

import click

from ...texts.reading.tables import Columns
from ..options.columns import column_options
from ..output import json_option, progress_bar, say, show
from ..running import until_interrupted, wait_for_ever
from . import home_option, open_device


@click.command(epilog="Example: edgewit device ui --file jokes.txt")
@click.option(
    "--file",
    type=click.Path(path_type=Path),
    help="The texts to rank: a table with a text column, or plain lines. "
    "By default your own, or for a run about humour the bundled sample.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8471, show_default=True, help="0 picks a free one."
)
@column_options(label=False, user=False, all_senders=True)
@home_option
@json_option
def ui(file: Path | None, port: int, columns: Columns, home: Path | None, as_json: bool) -> None:
    """Serve a private page to rate texts on, manage your examples, and see what has left this device."""
    from ...device_app.owner_page.app import serving_page
    from ...device_app.store import default_home
    from ...texts.reading.examples import read_texts

    home = home.expanduser() if home else default_home()
    texts = read_texts(file, columns, for_device=True) if file else _default_texts(home)
    with until_interrupted(), ExitStack() as stack:
        with progress_bar("Encoding") as progress:
            url = stack.enter_context(serving_page(home, texts, port, progress))
        show(as_json, {"url": url}, f"Open {url}")
        say("Only this machine can reach it, and only with that whole address. Ctrl-C stops it.")
        wait_for_ever()


def _default_texts(home: Path) -> list[str] | None:
    """None stands for the owner's own."""
    from ...texts.datasets.humor import HUMOR_LABELS
    from ...texts.datasets.sample import load_sample

    with open_device(home) as opened:
        about_humour = set(HUMOR_LABELS) <= {label.casefold() for label in opened.labels}
    if not about_humour:
        say("Ranking the texts that you have added. For others, pass --file.")
        return None
    say("Ranking the bundled sample, which is model-written. For your own texts, pass --file.")
    return [item.text for item in load_sample()]
