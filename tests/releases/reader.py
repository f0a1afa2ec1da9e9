"""Someone who follows a page of a release's docs, with today's Edgewit installed."""

import re
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness.releases import Run, wait_for
from tests.releases.inside.commands import parse_command

ONLY_PARSED = re.compile(r"^demo|^data fetch|--dataset|^export (?!\./)|^choose|^device bench")
"""Lines that need a download, and `bench`, which is slow. The tour runs these commands on local files."""

REPLACED = {"/var/lib/edgewit/": "", "BUNDLE": "bundle", "--dataset jester": "ratings.csv --set rounds=5"}

ADDED = {
    "device add chat.zip": ["--home", "emoji-device"],
    "device run": ["--until-done"],
    "device ui": ["--port", "0", "--json"],
    "device serve": ["--port", "0", "--json"],
    "sweep": ["--workers", "1"],
}
"""Most of these keep a command from running for ever, from opening a browser or from taking a fixed port."""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def command_lines(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    return re.findall(r"(?m)^(?:sudo .*/bin/)?edgewit (.*)$", script)


class Reader(ExitStack):
    """The working folder has the files that the docs name, and a run called `fleet`."""

    def __init__(self, code, database_url):
        super().__init__()
        self.code, self.database_url = code, database_url
        self.outputs, self._coordinator = [], None
        self._serving = self.enter_context(ExitStack())

    def follow(self, line):
        line = re.sub(r"postgresql://\S+", lambda _: self.database_url(), line)
        for shown, local in REPLACED.items():
            line = line.replace(shown, local)
        words = shlex.split(line, comments=True)
        if ONLY_PARSED.search(line):
            assert self.code.call(parse_command, *words) in words
            return
        words += [word for name, added in ADDED.items() if line.startswith(name) for word in added]
        match words:
            case ["coordinator", "serve", folder, *_]:
                self._serve(folder, words)
            case ["device", "ui" | "serve", *_]:
                process = self.enter_context(self.code.start(Path(f"page-{len(self.outputs)}"), *words))
                self.outputs.append(
                    wait_for(lambda: process.output().endswith("\n") and process.output(), process)
                )
            case ["device", "run", *_]:
                with self.code.start(Path("agent"), *words) as agent:
                    agent.finish()
            case ["device", "join", _, "--token", _, *options]:
                token = self.code.json("coordinator", "token", "fleet")["token"]
                url = self._coordinator or self._serve("fleet", ["coordinator", "serve", "fleet"])
                self.code.edgewit("device", "join", url, "--token", token, *options)
            case ["coordinator", "init" | "move" as command, folder, *_]:
                self._serving.close()
                self._coordinator = None
                if command == "init":
                    shutil.rmtree(folder)
                elif "--database" in words:  # the page has just made it in PostgreSQL
                    self.code.edgewit("coordinator", "move", folder, "--sqlite")
                self.code.edgewit(*words)
            case _:
                self.outputs.append(self.code.edgewit(*words))

    def _serve(self, folder, words):
        """Of two values for a flag the last counts, so that it listens on a free port of loopback alone."""
        run, options = Run(Path(folder), "", ""), (*words[3:], "--host", "127.0.0.1")
        self._coordinator = self._serving.enter_context(self.code.serve(run, *options)).url
        return self._coordinator
