"""Starting a run from another run's head."""

import numpy as np
import pytest

from edgewit.coordinator.folder import create_run, first_head, inherited_head
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.settings import make_settings


def test_an_inherited_head_takes_the_new_runs_spelling_and_order_of_labels(bundle, tmp_path):
    settings, random = make_settings({"taste_rank": 2}), np.random.default_rng(0)
    blank = first_head(bundle, ["Red", "Green", "Blue"], settings)
    old = blank.moved({name: random.random(t.shape, np.float32) for name, t in blank.tensors.items()}, 0)
    create_run(tmp_path / "run", bundle, old, settings)

    new = inherited_head(tmp_path / "run", first_head(bundle, ["blue", "red", "green"], settings))

    features = random.random(old.width, np.float32)
    assert new.labels == ("blue", "red", "green")
    assert new.outputs(features) == pytest.approx(old.outputs(features)[[2, 0, 1, 7, 8, 3, 4, 5, 6]], 1e-5)
    with pytest.raises(EdgewitError, match="labels blue,green,red, not blue,red"):
        inherited_head(tmp_path / "run", first_head(bundle, ["red", "blue"], settings))
