"""A release's agent has never heard of a bundle with no layers, and runs its graph like any other."""

from edgewit.export import export_bundle
from tests.releases.test_mixed_fleets import assert_all_trained, mixed_fleet, outcome


def test_its_agents_train_beside_todays_on_a_bundle_with_no_layers(release, today, tiny_model, tmp_path):
    bundle = export_bundle(str(tiny_model), tmp_path / "bundle", layers=0, cuda=False).bundle
    with (
        today.serve(today.init(tmp_path / "run", bundle.path, rounds=1, min_devices=3)) as coordinator,
        mixed_fleet(release, today, coordinator, coordinator.url, tmp_path) as fleet,
    ):
        assert_all_trained(outcome(coordinator, *fleet), least=1)
