"""`edgewit data`: the public data sets, and the browser device's libraries."""

from pathlib import Path

import click

from ..browser import runtime as browser_runtime
from ..texts.datasets import downloads
from .output import json_option, progress_bar, say, show, table


@click.group(epilog="Example: edgewit data fetch humicroedit")
def data() -> None:
    """List and download public data sets, and the libraries that let browsers join.

    They are kept in the folder that EDGEWIT_DATA names, or else in your cache folder.
    """


@data.command("list", epilog="Example: edgewit data list")
@json_option
def list_sets(as_json: bool) -> None:
    """Show each set, its terms, and whether it is here."""
    sets = [
        {
            "name": dataset.name,
            "present": downloads.is_present(dataset.name),
            "folder": str(downloads.data_folder() / dataset.folder),
            "contents": dataset.contents,
            "credit": dataset.credit,
            "terms": dataset.terms,
        }
        for dataset in downloads.DATASETS.values()
    ]
    rows = [(s["name"], "yes" if s["present"] else "no", s["contents"], s["terms"]) for s in sets]
    listing = table(("Name", "Here", "Contents", "PrivacyTerms"), rows)
    is_here = browser_runtime.is_intact(browser_runtime.served_folder())
    runtime = f"{browser_runtime.NAME}, which lets browsers join, is {'here' if is_here else 'not here'}."
    show(as_json, sets, f"{listing}\n\n{runtime}\nFolder: {downloads.data_folder()}")


@data.command(epilog="Example: edgewit data fetch humicroedit")
@click.argument(
    "name",
    metavar="NAME",
    type=click.Choice([*downloads.DATASETS, browser_runtime.NAME], case_sensitive=False),
)
@click.option(
    "--from",
    "source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Take browser-runtime from this folder, and not through npm.",
)
@json_option
def fetch(name: str, source: Path | None, as_json: bool) -> None:
    """Download a set, or browser-runtime, and check it. Files that are already intact are kept."""
    if source and name != browser_runtime.NAME:
        raise click.UsageError(f"--from is for {browser_runtime.NAME}. Copy a set into the data folder.")
    folder = _fetch_runtime(source) if name == browser_runtime.NAME else _fetch_set(name)
    show(as_json, {"name": name, "folder": str(folder)}, f"{name} is in {folder}")


def _fetch_runtime(source: Path | None) -> Path:
    for name, package in browser_runtime.packages().items():
        say(f"{name} {package.version}, under {package.licence}")
    folder = browser_runtime.served_folder()
    browser_runtime.fetch(folder, source)
    return folder


def _fetch_set(name: str) -> Path:
    dataset = downloads.DATASETS[name]
    say(f"Credit: {dataset.credit}.\nTerms: {dataset.terms}.")
    with progress_bar(f"Fetching {name}") as progress:
        return downloads.fetch(name, progress)
