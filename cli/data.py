"""`edgewit data`: the public data sets."""

import click

from ..texts.datasets import downloads
from .output import json_option, progress_bar, say, show, table


@click.group(epilog="Example: edgewit data fetch humicroedit")
def data() -> None:
    """List and download public data sets.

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
    listing = table(("Name", "Here", "Contents", "Terms"), rows)
    show(as_json, sets, f"{listing}\n\nFolder: {downloads.data_folder()}")


@data.command(epilog="Example: edgewit data fetch humicroedit")
@click.argument("name", metavar="NAME", type=click.Choice(list(downloads.DATASETS), case_sensitive=False))
@json_option
def fetch(name: str, as_json: bool) -> None:
    """Download a set and check it. Files that are already intact are kept."""
    dataset = downloads.DATASETS[name]
    say(f"Credit: {dataset.credit}.\nTerms: {dataset.terms}.")
    with progress_bar(f"Fetching {name}") as progress:
        folder = downloads.fetch(name, progress)
    show(as_json, {"name": name, "folder": str(folder)}, f"{name} is in {folder}")
