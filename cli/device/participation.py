"""What `edgewit device join` says of the examples that would train the run."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...device_app import Participation


def describe_participation(participation: "Participation") -> str:
    labels = f"Its labels are: {', '.join(participation.labels)}."
    if not participation.examples:
        return f"{labels} No stored example would take part."
    counts = participation.examples_by_label.items()
    by_label = ", ".join(f"{count:,} {label}" for label, count in counts if count)
    return (
        f"{labels}\n{participation.examples:,} of your stored examples would take part ({by_label}). "
        "To keep any out, use `edgewit device remove`, `forget` or `leave` before you start the agent."
    )
