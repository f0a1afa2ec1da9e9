"""How often the browser device opens again after its page was left in the middle of its work.

Usage: python -m benchmarks.device.reopening BUNDLE [--engine webkit|firefox] [--times 30]
"""

import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import click

from benchmarks.accuracy.defaults import bundle_argument
from benchmarks.harness import engines
from edgewit.coordinator.folder import create_run, starting_head
from edgewit.coordinator.join_link import join_link
from edgewit.coordinator.server import serving
from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import Settings

_ADD = "part('adding').pasted.value = given; part('adding').requestSubmit();"


@click.command(help=__doc__)
@bundle_argument("bundle")
@click.option("--engine", type=click.Choice(list(engines.PROGRAMS)), default="webkit")
@click.option("--times", default=30)
def main(bundle: Bundle, engine: str, times: int) -> None:
    with TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder, settings, random, opened = Path(name), Settings(min_devices=1), Random(0), 0
        keys = create_run(folder / "run", bundle, starting_head(bundle, ("a", "b"), settings), settings)
        with serving(folder / "run") as url, getattr(engines, engine)(folder) as tab:
            tab.open(join_link(url, keys.token))
            tab.wait_for("!part('consent').hidden")
            tab.run("part('consent').requestSubmit();")
            tab.wait_for("!part('views').hidden")
            for turn in range(times):
                rows = "".join(f"\ntext {turn} and {each},{random.choice('ab')}" for each in range(100))
                tab.run(_ADD, f"text,label{rows}")
                time.sleep(random.random() ** 2)
                tab.open(f"{url}/healthz")
                if turn % 3 == 2:
                    tab.back()
                else:
                    tab.open(f"{url}/join/")
                try:
                    tab.wait_for("part('views')?.hidden === false && !document.body.inert", 15)
                    tab.run("part('added').textContent = '';" + _ADD, f"text,label\nback {turn},a")
                    opened += bool(tab.wait_for("part('added').textContent.includes('Added')", 15))
                except TimeoutError as error:
                    click.echo(f"Turn {turn + 1}: {error}"[:300], err=True)
    click.echo(f"It opened and stored a text {opened} times out of {times}.")


if __name__ == "__main__":
    main()
