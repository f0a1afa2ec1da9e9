from urllib.parse import urlsplit

import pytest

from benchmarks.harness.phones import NETWORK_NAME, PHONE, Phone, chromium, chromium_program
from edgewit.coordinator.join_link import join_link


@pytest.fixture(scope="module")
def browser():
    if not chromium_program():
        pytest.skip("Chromium is not on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def phones(browser, rig, runtime):
    """Open the link on a new phone, or in a tab `beside` one. No page may fail or call elsewhere.

    Pages go on fetching until they are closed here, so give a relay to `rig`, which ends after them.
    """
    opened, hosts = [], set()

    def open_link(url=None, *, beside=None, token=None, script="", **options):
        context = beside.page.context if beside else browser.new_context(**PHONE, **options)
        context.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        context.add_init_script(script)
        opened.append(Phone(context, join_link(url or rig.url, token or rig.keys.token)))
        opened[-1].allows_any_budget = lambda: bool(rig.consent)
        return opened[-1]

    yield open_link
    for phone in opened:
        phone.page.context.close()
    assert not [fault for phone in opened for fault in phone.faults]
    assert hosts <= {"127.0.0.1", NETWORK_NAME, None}
