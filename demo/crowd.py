"""The demo's second act: a simulated crowd learns a taste basis, and real devices then use it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from ..coordinator.folder import create_run, first_head, inherited_head
from ..coordinator.server import serving
from ..device_app import Device
from ..models.bundle import Bundle
from ..models.encoder import Encoder
from ..protocol.seeds import generator
from ..protocol.settings import make_settings
from ..simulation.data import from_examples
from ..texts.datasets.humor import HUMOR_LABELS
from ..texts.datasets.sample import SampleText, load_sample
from ..texts.reading.examples import Example

FANS = {"likes-puns": "pun", "likes-dry-wit": "dry", "likes-nonsense": "absurd"}
"""Each device's name, and the kind of text that its owner likes."""

_CROWD, _CROWD_RATINGS, _FAN_RATINGS = 2000, 30, 60
_SETTINGS = {"taste_rank": 8}
_OF_THE_CROWD = {"rounds": 200, "cohort_size": 50, "server_learning_rate": 0.001, "text_privacy": "off"}
"""Its people are made up, so their texts need no protection."""

_SHOWN = 3


class TopTexts(msgspec.Struct, frozen=True):
    """The texts that a device ranks first, of those that its owner has not rated."""

    name: str
    ratings: int
    top: list[str]


def show_orders(bundle: Bundle, folder: Path, say: Callable[[str], None]) -> list[TopTexts]:
    from ..simulation.experiment import simulate

    say(
        f"Thresholds cannot change anyone's order of texts; a taste basis can. That needs a crowd, so "
        f"{_CROWD:,} simulated people with made-up tastes learn one first, on the bundled sample."
    )
    sample, random, settings = load_sample(), generator("crowd", 0), make_settings(_SETTINGS)
    kinds = sorted({item.kind for item in sample})
    crowd = [
        Example(text, label, f"person-{number}")
        for number in range(_CROWD)
        for text, label in _ratings(
            sample, _CROWD_RATINGS, dict(zip(kinds, random.normal(size=len(kinds)), strict=True)), random
        )
    ]
    data = from_examples(crowd, name="crowd", test_share=0)
    # Encoded here and not through the cache, so that the demo leaves only its bundle behind.
    simulate(
        data,
        bundle,
        _SETTINGS | _OF_THE_CROWD,
        out=folder / "crowd",
        features=Encoder(bundle).encode(data.texts),
        cuda=False,
    )

    say(f"Three real devices join with the crowd's head, and each owner rates {_FAN_RATINGS} texts.")
    head = inherited_head(folder / "crowd", first_head(bundle, HUMOR_LABELS, settings))
    keys, rankings = create_run(folder / "taste", bundle, head, settings), []
    with serving(folder / "taste") as url:
        for name, liked in FANS.items():
            liking = {kind: 2.0 if kind == liked else -1.5 for kind in kinds}
            rated = dict(_ratings(sample, _FAN_RATINGS, liking, random))
            with Device.join(url, keys.token, home=folder / name, name=name) as device:
                for text, label in rated.items():
                    device.feedback(text, label)
                order = device.rank(item.text for item in sample[::3] if item.text not in rated)
            rankings.append(TopTexts(name, len(rated), [prediction.text for prediction in order[:_SHOWN]]))
    return rankings


def _ratings(
    sample: Sequence[SampleText], count: int, liking: Mapping[str, float], random: np.random.Generator
) -> list[tuple[str, str]]:
    """One person's labels for some texts: a text's grade, moved by how much they like its kind."""
    items = [sample[place] for place in random.choice(len(sample), count, replace=False)]
    return [(item.text, HUMOR_LABELS[int(float(item.grade) + liking[item.kind] > 1.2)]) for item in items]
