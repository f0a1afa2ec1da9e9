"""`edgewit device serve`."""

from pathlib import Path

import click

from ..output import json_option, say, show
from ..running import until_interrupted, wait_for_ever
from . import home_option, open_device


@click.command(epilog="Example: edgewit device serve --port 0 --json")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8472, show_default=True, help="0 picks a free one."
)
@home_option
@json_option
def serve(port: int, home: Path | None, as_json: bool) -> None:
    """Give this machine's apps predictions, feedback and examples over HTTP."""
    from ...device_app.api.token import TOKEN_FILE

    with until_interrupted(), open_device(home) as opened, opened.serve(port) as (url, token):
        token_file = Path(opened.status().home, TOKEN_FILE).absolute()
        show(
            as_json,
            {"url": url, "token": token, "token_file": str(token_file)},
            f"Serving on {url}\nApps need the bearer token in {token_file}",
        )
        say(f"{url}/openapi.json describes the routes. Only this machine can reach them. Ctrl-C stops it.")
        wait_for_ever()
