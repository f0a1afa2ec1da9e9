"""One side's answers to each command that has --json, and to each route, on a run with all filled in."""

import io
import json
import re
import zipfile

import urllib3

from benchmarks.harness.releases import RELEASES, TIMEOUT_S, assignments, wait_for
from tests.releases.fleets import join_devices
from tests.rig import rated

OPERATORS_ORDERS = {
    "tokens": {"role": "enrol", "name": "phones", "address": "http://127.0.0.1:8470"},
    "add-rounds": {"count": 1},
    "pause": None,
    "resume": None,
    "rollback": {"head": "2"},
    "revoke": {"device": "cy"},
    "stop": None,
}
APPS_REQUESTS = {
    "GET /v1/status": None,
    "GET /v1/labels": None,
    "POST /v1/predict": {"text": "An app's text"},
    "POST /v1/rank": {"texts": ["An app's text", "Another"], "label": "funny"},
    "POST /v1/feedback": {"text": "An app's text", "label": "funny"},
    "POST /v1/examples": {"examples": [{"text": "Another", "label": "not_funny"}]},
    "GET /v1/examples": None,
    "POST /v1/examples/remove": {"text": "Another"},
}


class Tour:
    """`commands` has the answers of each command, and `routes` the media type and content of each route."""

    def __init__(self, code, folder):
        self.plain = {} if code.name in RELEASES else {"text_privacy": "off"}  # as the changelog says
        self.code, self.folder = code, folder
        self.commands, self.routes = {}, {}

    def ask(self, command, *arguments):
        return self.note(command, self.code.json(*command.split(), *arguments))

    def note(self, command, answer):
        self.commands.setdefault(command, []).append(answer)
        return answer

    def visit_offline(self, bundle, model, ratings):
        """Returns a bundle with another encoder."""
        folder, quickly = self.folder, assignments({"rounds": 2, **self.plain})
        other = self.ask("export", model, "--out", folder / "bundle", "--layers", 1, "--cpu")["path"]
        candidates = ("--model", model, "--layers", 1, "--precisions", "fp32")
        self.ask("choose", ratings, *candidates, *quickly, "--out", folder / "candidates")
        for privacy in ((), ("--set", "dp_noise=3")):
            self.ask("simulate", ratings, "--bundle", bundle, "--cpu", *quickly, *privacy)
        grid = ("--vary", "dp_noise=0,3", "--seeds", 2, "--workers", 1)
        self.ask("sweep", ratings, "--bundle", bundle, *grid, *quickly, "--out", folder / "sweep")
        self.ask("data list")

        texts = [text for text, _ in rated(count=20)]
        (folder / "pages").mkdir()
        (folder / "pages" / "jokes.html").write_text("<ul><li>" + "<li>".join(texts[:5]), encoding="utf-8")
        (folder / "seeds.txt").write_text(texts[0], encoding="utf-8")
        (folder / "plain.txt").write_text("\n".join(texts[5:]), encoding="utf-8")
        files = ("--seeds", folder / "seeds.txt", "--negatives", folder / "plain.txt")
        self.ask("corpus", folder / "pages", *files, "--out", folder / "corpus.jsonl")
        return other

    def visit_live(self, bundle, other_bundle, routes):
        code, folder = self.code, self.folder
        self.ask("coordinator init", folder / "unused", "--bundle", bundle, "--labels", "a,b")
        private = code.init(folder / "private", bundle, dp_noise=3, dp_population=10, **self.plain)
        self.ask("coordinator status", private.folder)

        run = code.init(
            folder / "run", bundle, rounds=2, min_devices=1, deadline_s=600, evaluate_every=1, **self.plain
        )
        home = ("--home", folder / "device")
        with code.serve(run) as coordinator:
            leave = ["--no-text-privacy"] if self.plain else []
            self.ask("device join", coordinator.url, "--token", run.token, "--name", "ann", *home, *leave)
            self.note("device add", code.add(home[1], rated()))
            self.ask("device limits", "--watts", 3, "--no-torch", *home)
            self.ask("device bench", "--seconds", 0.1, "--send", *home)
            with code.agent(home[1], "--until-done", "--json") as agent:
                self.note("device run", json.loads(agent.finish()))
            join_devices(code, folder, coordinator.url, run.token, ("bo", "cy"))
            self.ask("coordinator set", run.folder, "deadline_s=300")
            self._visit_routes(coordinator, routes)
        self._visit_coordinator(run.folder, other_bundle)
        self._visit_device(home)

    def _note_answer(self, request, response):
        assert response.status == 200, (request, response.data)
        media = response.headers["Content-Type"].partition(";")[0]
        self.routes[request] = media, content_of(media, response.data)

    def _visit_routes(self, coordinator, routes):
        [ann] = coordinator.get("devices?search=ann")["items"]
        for route in routes:
            path = route.format(number=1, device=ann["id"])
            self._note_answer(f"GET {route}", coordinator.request("GET", path))
        for order, message in OPERATORS_ORDERS.items():
            path = f"/v1/operator/{order}"
            self._note_answer(f"POST {path}", coordinator.request("POST", path, json=message))

    def _visit_as_an_app(self, serving):
        headers = {"Authorization": f"Bearer {serving['token']}"}
        for request, message in APPS_REQUESTS.items():
            method, path = request.split()
            options = {"json": message, "headers": headers, "retries": False, "timeout": TIMEOUT_S}
            self._note_answer(request, urllib3.request(method, serving["url"] + path, **options))

    def _visit_coordinator(self, run, other_bundle):
        for command, *arguments in (
            ("status",),
            ("tokens",),
            ("token",),
            ("classifier", "--out", self.folder / "classifier"),
            ("backup", self.folder / "run-backup"),
            ("resume",),
            ("add-rounds", 1),
            ("pause",),
            ("rollback", 1),
            ("revoke", "bo"),
            ("rollout", "--bundle", other_bundle),
            ("labels add", "pun"),
            ("labels rename", "pun", "wordplay"),
            ("labels list",),
            ("history",),
            ("stop",),
            ("certificate", "127.0.0.1"),
        ):
            self.ask(f"coordinator {command}", run, *arguments)

    def _visit_device(self, home):
        for command in ("ui", "serve"):
            with self.code.start(
                self.folder / "page", "device", command, "--port", 0, "--json", *home
            ) as page:
                wait_for(lambda page=page: page.output().endswith("\n"), page)
                serving = self.note(f"device {command}", json.loads(page.output()))
                if command == "serve":
                    self._visit_as_an_app(serving)
        for command, *arguments in (
            ("status",),
            ("predict", "A text"),
            ("rank", "A text", "Another text"),
            ("feedback", "A text", "funny"),
            ("fade", 90),
            ("backup", self.folder / "device-backup"),
            ("examples",),
            ("remove", "A text"),
            ("leave",),
            ("forget", "--yes"),
        ):
            self.ask(f"device {command}", *arguments, *home)


def content_of(media, body):
    """JSON as it is, and of anything else the names in it, as keys."""
    if media == "application/json":
        return json.loads(body)
    if media == "text/csv":
        return dict.fromkeys(body.decode("utf-8-sig").splitlines()[0].split(","))
    if media == "text/plain":
        return dict.fromkeys(re.findall(r"(?m)^# TYPE (\S+ \S+)$", body.decode()))
    assert media == "application/zip"
    return dict.fromkeys(zipfile.ZipFile(io.BytesIO(body)).namelist())
