"""The options that say what to simulate, shared by every command that simulates."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ...protocol.errors import EdgewitError
from ...texts.datasets.downloads import DATASETS
from ...texts.reading.tables import Columns
from .columns import column_options, label_list
from .settings import is_multi_label

if TYPE_CHECKING:
    from ...simulation.data import Data
    from ...simulation.partitions import Layout

_FROM_FILE = ("labels", "test_share", "holdout")
_LAYOUT = ("partition", "devices", "examples", "alphas", "concentration", "public_share", "hand_out", "given")

_OPTIONS = (
    click.argument("file", required=False, type=click.Path(path_type=Path)),
    click.option("--dataset", type=click.Choice(list(DATASETS)), help="A public set, in place of FILE."),
    click.option(
        "--split",
        type=click.Choice(["test", "validation"]),
        help="What to score on. Choose settings on validation.",
    ),
    click.option(
        "--labels",
        help="FILE's labels in order, as a row of CSV, or `emoji`. By default, those that it has.",
    ),
    click.option("--test-share", type=float, help="The share of FILE to test on.  [default: 0.2]"),
    click.option(
        "--holdout",
        type=click.Choice(["text", "person"]),
        help="Score texts that are new to everyone, or (the default for real users) to that person.",
    ),
    click.option(
        "--partition",
        type=click.Choice(["users", "alpha", "iid", "shards", "dirichlet"]),
        help="How to deal the examples. By default by user or by alpha where the data allows, or else iid.",
    ),
    click.option("--devices", type=int, help="How many devices."),
    click.option("--examples", type=int, help="The most examples a device."),
    click.option("--alphas", help="Humicroedit's users: group1, group2, or numbers with commas between."),
    click.option("--concentration", type=float, help="Dirichlet's. Less is more uneven.  [default: 0.5]"),
    click.option("--public-share", type=float, help="The share of training texts that warm-starts the head."),
    click.option("--hand-out", type=float, help="Give each device this share of the public texts instead."),
    click.option("--given", type=int, help="Labels that each of Jester's newcomers brings.  [default: 20]"),
)


class Scenario(NamedTuple):
    data: "Data"
    layout: "Layout"


def scenario_options(split: str, public: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add the options to a command, which receives one `scenario`. `split` is its default split.

    With `public`, it also receives the `columns`, for the file that its --public names.
    """

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def with_scenario(file: Path | None, dataset: str | None, columns: Columns, **options: Any) -> Any:
            from_file, layout = _take(options, _FROM_FILE), _layout(_take(options, _LAYOUT))
            if file and layout.partition not in (None, "users"):  # nobody is left for a text to be new to
                from_file.setdefault("holdout", "text")
            if public:
                options["columns"] = columns
                columns = Columns() if dataset and options["public"] else columns
            multi_label = is_multi_label(options.get("config"), options.get("assignments", ()))
            data = _load(file, dataset, columns, options.pop("split") or split, from_file, multi_label)
            return command(scenario=Scenario(data, layout), **options)

        decorated = column_options()(with_scenario)
        for option in reversed(_OPTIONS):
            decorated = option(decorated)
        return decorated

    return decorate


def _take(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    taken = {name: options.pop(name) for name in names}
    return {name: value for name, value in taken.items() if value is not None}


def _layout(given: dict[str, Any]) -> "Layout":
    from ...simulation.partitions import GROUPS, Layout

    if alphas := given.get("alphas"):
        try:
            given["alphas"] = GROUPS.get(alphas.lower()) or tuple(map(float, alphas.split(",")))
        except ValueError:
            raise EdgewitError(
                f"--alphas takes group1, group2, or numbers such as 0.3,1.8, not {alphas!r}."
            ) from None
    return Layout(**given)


def _load(
    file: Path | None,
    dataset: str | None,
    columns: Columns,
    split: Any,
    from_file: dict[str, Any],
    multi_label: bool,
) -> "Data":
    from ...simulation.data import from_examples, load_dataset
    from ...texts.reading.examples import read_examples

    if file and not dataset:
        if "labels" in from_file:
            from_file["labels"] = label_list(from_file["labels"])
        examples = read_examples(file, from_file.get("labels"), columns, multi_label=multi_label)
        return from_examples(examples, name=file.name, split=split, **from_file)
    if file or not dataset:
        raise EdgewitError("Give either a FILE or a --dataset. `edgewit data list` shows the public sets.")
    if from_file or columns != Columns():
        raise EdgewitError(
            "A public set has its own columns, labels and splits. Those options are for a FILE."
        )
    return load_dataset(dataset, split)
