"""One side's answers to each command that has --json, and to each GET route, on a run with all filled in."""

import io
import json
import re
import zipfile

from safetensors.numpy import load

from benchmarks.harness.releases import assignments, wait_for
from tests.releases.puppets import ENERGY, Puppet, play
from tests.rig import rated

BENCH = {"bundle": "tiny", "predict_energy": ENERGY, "round_energy": ENERGY} | dict.fromkeys(
    (
        "threads",
        "cold_start_s",
        "predict_p50_ms",
        "predict_p95_ms",
        "predict_p99_ms",
        "encode_texts_per_s",
        "train_s",
        "feedback_ms",
        "peak_rss_mb",
    ),
    1,
)


class Tour:
    """`commands` has the answers of each command, and `routes` the media type and content of each route."""

    def __init__(self, code, folder, known):
        """It passes over the commands that are not among the `known` ones, which are the release's."""
        self.code, self.folder, self.known = code, folder, known
        self.commands, self.routes = {}, {}

    def ask(self, command, *arguments):
        if command not in self.known:
            return None
        return self.note(command, self.code.json(*command.split(), *arguments))

    def note(self, command, answer):
        self.commands.setdefault(command, []).append(answer)
        return answer

    def visit_offline(self, bundle, model, ratings):
        """Returns a bundle with another encoder."""
        folder, quickly = self.folder, assignments({"rounds": 2})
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
        private = code.init(folder / "private", bundle, dp_noise=3, dp_population=10)
        self.ask("coordinator status", private.folder)

        run = code.init(folder / "run", bundle, rounds=2, min_devices=3, deadline_s=600, evaluate_every=1)
        home = ("--home", folder / "device")
        with code.serve(run) as coordinator:
            self.ask("device join", coordinator.url, "--token", run.token, *home)
            self.note("device add", code.add(home[1], rated()))
            puppets = [Puppet(coordinator, "ann"), Puppet(coordinator, "bo")]
            coordinator.fetch("POST", "/v1/bench", puppets[0].token, json=BENCH)
            with code.agent(home[1], "--until-done", "--json") as agent:
                play(coordinator, puppets, agent)
                self.note("device run", json.loads(agent.finish()))
            self.ask("coordinator set", run.folder, "deadline_s=300")
            self._visit_routes(coordinator, routes)
        self._visit_coordinator(run.folder, other_bundle)
        self._visit_device(home)

    def _visit_routes(self, coordinator, routes):
        [ann] = coordinator.get("devices?search=ann")["items"]
        values = {"number": 1, "device": ann["id"]}
        for route in routes:
            response = coordinator.request("GET", route.format(**values))
            assert response.status == 200, route
            media = response.headers["Content-Type"].partition(";")[0]
            self.routes[route] = media, content_of(media, response.data)

    def _visit_coordinator(self, run, other_bundle):
        for command, *arguments in (
            ("status",),
            ("tokens",),
            ("token",),
            ("classifier", "--out", self.folder / "classifier"),
            ("backup", self.folder / "run-backup"),
            ("add-rounds", 1),
            ("pause",),
            ("resume",),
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
        for command in sorted({"device ui", "device serve"} & self.known):
            with self.code.start(
                self.folder / "page", *command.split(), "--port", 0, "--json", *home
            ) as page:
                wait_for(lambda page=page: page.output().endswith("\n"), page)
                self.note(command, json.loads(page.output()))
        for command, *arguments in (
            ("status",),
            ("predict", "A text"),
            ("rank", "A text", "Another text"),
            ("feedback", "A text", "funny"),
            ("fade", 90),
            ("bench", "--seconds", 0.1),
            ("limits", "--watts", 3),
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
    if media == "application/zip":
        return dict.fromkeys(zipfile.ZipFile(io.BytesIO(body)).namelist())
    return dict.fromkeys(load(body))
