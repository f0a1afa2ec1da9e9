"""The tokens that a release gave out, and those that it withdrew."""

import pytest

from benchmarks.harness.releases import Failed
from tests.releases.gateway import Gateway
from tests.releases.runs import cut_to


def test_its_tokens_still_work_and_those_that_it_revoked_still_do_not(release, today, old_bundle, tmp_path):
    run = release.init(tmp_path / "run", old_bundle)
    with Gateway() as gateway:
        with gateway.serve(release, run) as coordinator:
            kept, revoked = (release.join(tmp_path / name, gateway.url, run.token, []) for name in ("a", "b"))
            withdrawn = coordinator.post("tokens", role="operator")["token"]
            coordinator.post("revoke", device=revoked.name)
            coordinator.post("revoke", token=withdrawn)
            coordinator.post("stop")
            listed = coordinator.get("tokens")

        with gateway.serve(today, run) as coordinator:
            assert cut_to(coordinator.get("tokens"), listed) == listed
            assert coordinator.request("GET", "/v1/operator/status", withdrawn).status == 401
            assert coordinator.request("GET", "/v1/operator/status", run.token).status == 403
            today.join(tmp_path / "newcomer", gateway.url, run.token, [])
            with today.agent(kept, "--until-done") as agent:
                agent.finish()
            with today.agent(revoked, "--until-done") as agent, pytest.raises(Failed, match="refused"):
                agent.finish()
