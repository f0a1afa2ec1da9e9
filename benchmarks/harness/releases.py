"""Running a past release, taken from git history, beside today's code.

Nothing here imports Edgewit. Each side is driven in processes of its own, through its command, its HTTP
routes and its exported names, so the same steps work on both however the modules have moved.
"""

import io
import json
import os
import re
import runpy
import subprocess
import sys
import tarfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import urllib3

RELEASES = ("b4e72dd", "4d24800")
"""The commit of each release, from the oldest."""

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_S = 300


class NoHistory(Exception):
    """A release cannot be taken from git here."""


class Failed(Exception):
    """A process failed, or never did what was awaited."""


class Run(NamedTuple):
    """A coordinator's folder, and the tokens that `init` printed."""

    folder: Path
    token: str
    operator_token: str


class Process(subprocess.Popen[bytes]):
    """An `edgewit` command that keeps running, with its output in files. Leaving its block kills it."""

    def __init__(self, log: Path, arguments: Iterable[object], environment: Mapping[str, str]) -> None:
        self._out, self._log = Path(f"{log}.out"), Path(f"{log}.log")
        command = [sys.executable, "-P", "-m", "edgewit.cli", *map(str, arguments)]
        with self._out.open("wb") as out, self._log.open("wb") as errors:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors, env=environment)

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.wait()

    def output(self) -> str:
        return self._out.read_text(errors="replace")

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def finish(self) -> str:
        """Wait for it to end well, and return its standard output."""
        wait_for(lambda: self.poll() == 0, self)
        return self.output()


def wait_for(condition: Callable[[], Any], *processes: Process) -> Any:
    """Wait for something truthy and return it, or give up as soon as one of the processes fails."""
    give_up_at = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        if any(process.poll() for process in processes) or time.monotonic() > give_up_at:
            logs = [f"{each.args} (exit code {each.poll()}):\n{each.log()[-2000:]}" for each in processes]
            raise Failed("\n".join(["What was awaited never happened.", *logs]))
        time.sleep(0.1)
    return result


class Coordinator(NamedTuple):
    """A run that is being served. Requests carry its operator's token, unless they are given another."""

    url: str
    run: Run
    process: Process

    def request(
        self, method: str, path: str, token: str | None = None, **content: Any
    ) -> urllib3.BaseHTTPResponse:
        headers = {"Authorization": f"Bearer {token or self.run.operator_token}", "Connection": "close"}
        return urllib3.request(
            method, self.url + path, headers=headers, retries=False, timeout=TIMEOUT_S, **content
        )

    def fetch(self, method: str, path: str, token: str | None = None, **content: Any) -> bytes:
        """The body of an answer that must be a good one."""
        response = self.request(method, path, token, **content)
        if response.status != 200:
            raise Failed(f"{method} {path} was answered with {response.status}: {response.data[:300]!r}")
        return response.data

    def get(self, route: str) -> Any:
        return json.loads(self.fetch("GET", f"/v1/operator/{route}"))

    def post(self, route: str, **message: object) -> Any:
        return json.loads(self.fetch("POST", f"/v1/operator/{route}", json=message or None))


class Code:
    """One side: a release that was unpacked under `path`, or with no `path` whatever Python would import.

    A coordinator or an agent is a process of its own. Short commands and calls share one interpreter, which
    lasts until `close`, so that torch and the like are imported once.
    """

    def __init__(self, name: str = "today", path: Path | None = None) -> None:
        self.name, self.path = name, path
        self._interpreter: subprocess.Popen[str] | None = None

    @property
    def source(self) -> Path:
        """The top of its tree, where its README and docs are."""
        return self.path / "edgewit" if self.path else ROOT

    def environment(self) -> dict[str, str]:
        environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
        environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        if self.path:
            paths = [str(self.path), os.environ.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        return environment

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a module's function on this side. Arguments and result travel as JSON, and paths as text."""
        if self._interpreter is None or self._interpreter.poll() is not None:
            self.close()
            command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
            self._interpreter = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, text=True, env=self.environment()
            )
        interpreter, module = self._interpreter, function.__globals__["__spec__"].name
        assert interpreter.stdin and interpreter.stdout
        folders = {name: value for name, value in os.environ.items() if name.startswith("EDGEWIT_")}
        request = json.dumps([module, function.__name__, arguments, folders, Path.cwd()], default=str)
        print(request, file=interpreter.stdin, flush=True)
        watchdog = threading.Timer(TIMEOUT_S, interpreter.kill)
        watchdog.start()
        try:
            line = interpreter.stdout.readline()
        finally:
            watchdog.cancel()
        result, error = json.loads(line) if line else (None, "Its interpreter ended without an answer.")
        if error:
            raise Failed(f"{self.name}: {function.__name__}{arguments} failed.\n{error}")
        return result

    def close(self) -> None:
        interpreter, self._interpreter = self._interpreter, None
        if interpreter:
            with interpreter:
                interpreter.kill()

    def edgewit(self, *arguments: object) -> str:
        """The standard output of a command that must succeed."""
        return self.call(run_command, *map(str, arguments))

    def json(self, *arguments: object) -> Any:
        return json.loads(self.edgewit(*arguments, "--json"))

    def start(self, log: Path, *arguments: object) -> Process:
        return Process(log.with_name(f"{log.name}-{self.name}"), arguments, self.environment())

    def init(self, folder: Path, bundle: Path, *options: object, **settings: object) -> Run:
        """A new run, with the labels not_funny and funny."""
        options = ("--bundle", bundle, "--labels", "not_funny,funny", *options, *assignments(settings))
        keys = self.json("coordinator", "init", folder, *options)
        return Run(folder, keys["token"], keys["operator_token"])

    @contextmanager
    def serve(self, run: Run, *options: object) -> Iterator[Coordinator]:
        """Serve on a free port. The coordinator is killed at the end, with no chance to tidy up."""
        with self.start(run.folder, "coordinator", "serve", run.folder, *options, "--port", 0) as process:
            found = wait_for(lambda: re.search(r"Serving on (\S+)\n", process.log()), process)
            yield Coordinator(found[1], run, process)

    def join(self, home: Path, url: str, token: str, examples: Iterable[tuple[str, str]]) -> Path:
        """A new device that holds the examples, and is named after its home."""
        leave = () if self.name in RELEASES else ("--no-text-privacy",)  # so that the run decides
        self.json("device", "join", url, "--token", token, "--name", home.name, "--home", home, *leave)
        if examples:
            self.add(home, examples)
        return home

    def add(self, home: Path, examples: Iterable[tuple[str, str]]) -> Any:
        file = home.with_suffix(".jsonl")
        rows = [json.dumps({"text": text, "label": label}) for text, label in examples]
        file.write_text("\n".join(rows), encoding="utf-8")
        return self.json("device", "add", file, "--home", home)

    def agent(self, home: Path, *options: object) -> Process:
        return self.start(home, "device", "run", "--home", home, *options)


def assignments(settings: Mapping[str, object]) -> list[str]:
    """Settings as `--set` options."""
    return [part for name, value in settings.items() for part in ("--set", f"{name}={value}")]


def given_in_full(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What to give a new run so that it has these settings, whatever the defaults are by then."""
    left_to_the_run = settings.get("automatic", "").split()
    given = {name: value for name, value in settings.items() if name not in left_to_the_run}
    given.setdefault("text_privacy", "off")
    return given | {"automatic": "none"} if settings.get("automatic") == "" else given


def unpack(release: str, folder: Path, repository: Path = ROOT) -> Code:
    """Put a release's tree in `folder`/edgewit, unless it is there already."""
    if not (folder / "edgewit").exists():
        with tarfile.open(fileobj=io.BytesIO(_archive(release, repository))) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
            archive.extractall(folder / "draft")
        # A namespace package would merge with today's code, or lose to it, wherever that is on the path.
        (folder / "draft" / "__init__.py").touch()
        (folder / "draft").rename(folder / "edgewit")
    return Code(release, folder)


def _archive(release: str, repository: Path) -> bytes:
    command = ["git", f"--git-dir={repository / '.git'}", "archive", "--format=tar", release]
    try:
        return subprocess.run(command, capture_output=True, check=True).stdout
    except FileNotFoundError:
        cause = "git is not installed. Install it."
    except subprocess.CalledProcessError as error:
        cause = f"{repository} is not a git clone. Use one."
        if (repository / ".git").exists():
            said = error.stderr.decode(errors="replace").strip()
            cause = f"this clone lacks it ({said}). If it is shallow, run: git fetch --unshallow"
    raise NoHistory(f"Release {release} is taken from git history, but {cause}")


def run_command(*arguments: str) -> str:
    """Do what `python -m edgewit.cli` does, in this process, and return the standard output."""
    out, errors = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8") for _ in range(2))
    sys.argv, code = ["edgewit", *arguments], None
    try:
        with redirect_stdout(out), redirect_stderr(errors):
            runpy.run_module("edgewit.cli", run_name="__main__")
    except SystemExit as ending:
        code = ending.code
    out.seek(0)
    errors.seek(0)
    if code:
        raise Failed(f"Exit code {code}: {errors.read()}")
    return out.read()


def _answer_calls() -> None:
    """The interpreter's end of `Code.call`."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # so that a stray print cannot garble an answer
    sys.path.append(str(ROOT))
    for line in sys.stdin:
        module, name, arguments, folders, working_folder = json.loads(line)
        os.chdir(working_folder)
        os.environ.update(folders)
        try:
            answer = json.dumps([getattr(import_module(module), name)(*arguments), None])
        except Exception:
            answer = json.dumps([None, traceback.format_exc()])
        print(answer, file=answers, flush=True)


if __name__ == "__main__":
    _answer_calls()
