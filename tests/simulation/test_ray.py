"""A real Ray, only ever inside a network namespace that has loopback alone."""

import json
import sys
from ipaddress import ip_address

import pytest

from benchmarks.peers.confine import can_confine, run_confined
from tests.simulation.ray_trials import MODULE, outcome


@pytest.fixture(scope="module", autouse=True)
def confinable():
    if not can_confine():
        pytest.skip("This machine cannot make a loopback-only network namespace.")


def trial(*arguments, quiet=True):
    printed = run_confined(sys.executable, "-m", MODULE, *arguments, quiet=quiet, timeout_s=400)
    return json.loads(printed.splitlines()[-1])


def test_two_nodes_with_no_shared_disk_both_work_and_give_the_local_engines_results(bundle):
    on_ray, nodes = trial("two_nodes", bundle.path)

    assert nodes == [["onnxruntime", "libtorch"]] * 2
    assert on_ray == outcome(bundle, "local")[0]
    assert len({head for head, _ in on_ray["runs"]}) == 4


def test_a_ray_of_our_own_stays_on_loopback_and_leaves_nothing():
    seen = trial("own_ray", quiet=False)

    assert (seen["halves"], seen["refusal"]) == ([1, 2], "Not 6.")
    addresses = [ip_address(address.removeprefix("::ffff:")) for address in seen["listening"]]
    assert addresses and all(address.is_loopback for address in addresses)
    assert (seen["tries_to_leave"], seen["changed"], seen["left"]) == (0, [], [])


def test_a_cluster_that_is_not_there_is_named_in_the_error():
    assert "127.0.0.1:6379 cannot be used" in trial("absent_cluster")
