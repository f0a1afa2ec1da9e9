"""What `edgewit device add` reports."""

from collections import Counter
from typing import TYPE_CHECKING

from ...texts.text import listed
from ..options.columns import file_warnings
from ..output import shortened, table

if TYPE_CHECKING:
    from ...device_app import Added

_SHOWN = 20
_SHOWN_CHARS = 100


def report(result: "Added", dry_run: bool, multi_label: bool) -> tuple[dict[str, object], str]:
    """The result for programs, and for people."""
    added, known, without_emoji = result.added, result.skipped, result.without_emoji
    value: dict[str, object] = {
        "added": added,
        "skipped": known + without_emoji,
        "changed": result.changed,
        "to_rate": result.to_rate,
        "new_labels": result.new_labels,
        "warnings": [*file_warnings(), *result.warnings],
    }
    lacking = f", and {without_emoji:,} with no emoji or nothing else" if without_emoji else ""
    outvoted = f", {result.outvoted:,} outvoted by repeats of their text" if result.outvoted else ""
    skipped = f"{known - result.outvoted:,} that were repeats or already here{outvoted}{lacking}"
    changed = f" {result.changed:,} {'would change' if dry_run else 'changed'} their label." * bool(
        result.changed
    )
    changed += f" New labels: {listed(result.new_labels)}." * bool(result.new_labels)
    changed += f" {result.to_rate:,} with no label wait to be rated in `edgewit device ui`." * bool(
        result.to_rate
    )
    changed += " A text counts once for each of its tags." * multi_label
    if not dry_run:
        return value, f"Added {added:,}. Skipped {skipped}.{changed}"
    value |= {"dry_run": True, "examples": [{"text": text, "label": label} for text, label in result.pending]}
    lines = [f"Nothing was stored. Without --dry-run, this adds {added:,} and skips {skipped}.{changed}"]
    if result.pending:
        rows = [
            (label or "no tags", shortened(text, _SHOWN_CHARS)) for text, label in result.pending[:_SHOWN]
        ]
        unshown = len(result.pending) - _SHOWN
        more = [f"… and {unshown:,} more, which --json lists."] if unshown > 0 else []
        counts = Counter(label or "no tags" for _, label in result.pending).most_common()
        by_label = "; ".join(f"{label} {count:,}" for label, count in counts)
        lines = [table(("Label", "Text"), rows), *more, "", f"By label: {by_label}.", *lines]
    return value, "\n".join(lines)
