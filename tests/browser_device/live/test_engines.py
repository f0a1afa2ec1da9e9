"""The browser device's main path, in Chromium, Firefox and WebKit."""

import csv
import io
import json
import os
from contextlib import contextmanager

import pytest

from benchmarks.harness import engines
from benchmarks.harness.phones import as_table, chromium_program, lasting_profile
from edgewit.coordinator.join_link import join_link
from tests.rig import rated, until

IMPORT = """const files = new DataTransfer();
  files.items.add(new File([given], "mine.csv"));
  part("added").textContent = "";
  part("file").files = files.files;
  part("file").dispatchEvent(new Event("change"));"""

EXPORT = """const blob = new Promise((resolve) => (URL.createObjectURL = (made) => (resolve(made), "#")));
  HTMLAnchorElement.prototype.click = () => {};
  part("export").click();
  return (await blob).text();"""


@contextmanager
def chromium(profile):
    with lasting_profile(profile) as context:
        page = context.new_page()
        session = context.new_cdp_session(page)

        def run(script, args):
            call = f"new Promise((done) => (function () {{ {script} }})(...{json.dumps(args)}, done))"
            found = session.send(
                "Runtime.evaluate", {"expression": call, "awaitPromise": True, "returnByValue": True}
            )
            return found["result"]["value"]

        commands = {"Navigate": page.goto, "Back": page.go_back, "ExecuteAsyncScript": run}
        yield engines.Tab(lambda command, parameters: commands[command](**parameters))


@pytest.fixture(params=["chromium", "firefox", "webkit"])
def tab(request, rig, runtime, tmp_path):
    name = request.param
    if lacking := ([name] * (not chromium_program()) if name == "chromium" else engines.missing(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"To test in {name}, install {' and '.join(lacking)}"
        )
    (tmp_path / "profile").mkdir()
    with {"chromium": chromium, "firefox": engines.firefox, "webkit": engines.webkit}[name](
        tmp_path / "profile"
    ) as opened:
        yield opened


def join(tab, rig):
    tab.open(join_link(rig.url, rig.keys.token))
    tab.wait_for("!part('consent').hidden")
    tab.run("part('consent').device.value = 'phone'; part('consent').requestSubmit();")
    tab.wait_for("!part('views').hidden")


def view(tab, name):
    tab.wait_for(f"(part('views').querySelector('[value={name}]').click(), !part('{name}').hidden)")


def add(tab, content):
    view(tab, "examples")
    tab.run(IMPORT, content)
    return tab.wait_for("part('added').textContent.includes('Added') && part('added').textContent")


def test_it_joins_rates_trains_with_masks_reopens_and_restores_its_export(rig, tab):
    rig.start(automatic=None, rounds=2, secure_aggregation=True)
    join(tab, rig)
    assert "Added 30 examples. Added 1 text" in add(
        tab, as_table([*rated(count=30), ("Not yet", "")]).decode()
    )
    view(tab, "rate")
    tab.run("part('text').value = 'A café’s pun'; part('text').dispatchEvent(new Event('input'));")
    tab.wait_for("part('guess').querySelector('bdi') !== null")
    tab.run("[...part('choices').children].find((each) => each.textContent === 'funny').click();")
    tab.wait_for("!part('saved').hidden")

    others = [rig.agent(rig.device(f"d{each}", rated(start=100 * each, count=30))) for each in (1, 2)]
    tab.wait_for("part('state-word').textContent === 'Done'")
    until(lambda: not any(each.is_alive() for each in others))
    assert [
        (each.accepted, each.examples) for each in rig.store.devices.statuses(0) if each.name == "phone"
    ] == [(2, None)]

    for return_to_it in (tab.back, lambda: tab.open(f"{rig.url}/join/")):
        tab.open(f"{rig.url}/healthz")
        return_to_it()
        tab.wait_for("part('views') && !part('views').hidden")
        view(tab, "examples")
        tab.wait_for("part('count').textContent === '31 examples, 1 to rate'")
    exported = tab.run(EXPORT)
    rows = {
        row["text"]: json.loads(row["edgewit"])
        for row in csv.DictReader(io.StringIO(exported.lstrip("\ufeff")))
    }
    assert (
        rows["A café’s pun"]["rated"] == ["funny"]
        and sum(each.get("spent", 0) > 1 for each in rows.values()) > 20
    )
    tab.run("part('erase').click();")
    tab.wait_for("part('question').open")
    tab.run("part('question-verb').click();")
    tab.wait_for("part('count').textContent === '0 examples'")
    assert "Added 31 examples. Added 1 text" in add(tab, exported)
    tab.wait_for("!part('export').disabled")
    assert sorted(tab.run(EXPORT).splitlines()) == sorted(exported.splitlines())
    assert not tab.run("return part('problem').textContent;")
