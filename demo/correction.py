"""The demo's correction: an owner puts one mistake right, and sees what that changes."""

from collections.abc import Sequence

import msgspec

from ..device_app import Device, Prediction

_SHOWN = 2


class CorrectedMistake(msgspec.Struct, frozen=True):
    """The device `name` gave `text` the label `before`, and gives it `after` now. `moved` followed it."""

    name: str
    text: str
    before: str
    after: str
    moved: list[str]
    others_moved: int
    others: int


def correct(device: Device, shown: Sequence[Prediction], truth: Sequence[str]) -> CorrectedMistake:
    """Give the owner's own label for the text that the device was most wrong about."""
    place = min(range(len(shown)), key=lambda place: shown[place].scores[truth[place]])
    wrong = shown[place]
    device.feedback(wrong.text, truth[place])
    others = [each for each in shown if each is not wrong]
    moved = [each.text for each in others if device.predict(each.text).label != each.label]
    after = device.predict(wrong.text).label
    return CorrectedMistake(
        device.status().name, wrong.text, wrong.label, after, moved[:_SHOWN], len(moved), len(others)
    )
