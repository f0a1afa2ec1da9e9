"""A later release with other defaults changes no run that has begun."""

import pytest
from msgspec.structs import replace

from edgewit.coordinator.config import inherited_values
from edgewit.protocol.settings import make_settings, new_run_defaults
from edgewit.simulation import simulate, sweep
from tests.simulation.test_simulate import DATA

USERS = (
    "protocol.settings",
    "coordinator.config",
    "coordinator.folder",
    "simulation.identity",
    "simulation.sweeps.store",
)


@pytest.fixture
def upgrade(monkeypatch):
    def change_defaults():
        old = new_run_defaults()
        new = replace(
            old,
            plain=old.plain | {"batch_size": 5, "text_privacy": 4},
            with_taste=old.with_taste | {"batch_size": 7},
        )
        for module in USERS:
            monkeypatch.setattr(f"edgewit.{module}.new_run_defaults", lambda: new)
        assert make_settings({}).batch_size == 5

    return change_defaults


@pytest.mark.parametrize("given", [{}, {"taste_rank": 2}])
def test_a_served_run_keeps_its_settings_and_so_does_one_made_from_its_config(rig, upgrade, given):
    began = rig.create(**given).run().settings
    upgrade()
    config = rig.folder / "config.toml"
    config.write_text(config.read_text().replace("# seed = 0", "seed = 3"))
    assert rig.serve().run().settings == replace(began, seed=3)
    assert make_settings(inherited_values(config, {"rounds": "4"})) == replace(began, seed=3, rounds=4)


def test_a_simulations_and_a_sweeps_folders_open_with_the_same_call(bundle, tmp_path, upgrade):
    def heads(folder):
        simulated = simulate(DATA, bundle, {"rounds": 2}, out=folder / "run")
        swept = sweep(DATA, bundle, {"rounds": [2]}, seeds=1, out=folder / "sweep", workers=1)
        return simulated.head_sha256, swept.cells[0].runs[0].head_sha256

    before = heads(tmp_path / "old")
    upgrade()
    assert heads(tmp_path / "old") == before
    assert not set(heads(tmp_path / "new")) & set(before)
