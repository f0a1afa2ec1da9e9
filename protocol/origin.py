"""Where this installation came from, so that a message can say how to install the same one.

Edgewit is on no package index, where its name may be anyone's. So a command always gives an address.
"""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

_ROOT = Path(__file__).parents[1]


def version() -> str:
    """It holds the commit that was installed. A clone that runs in place may have moved on from that."""
    installed, commit = distribution("edgewit").version, _git(_ROOT, "rev-parse", "--short=7", "HEAD")
    return installed if commit in installed else f"{installed}, running from a clone at {commit}"


def with_extra(extra: str) -> str:
    """The command that adds an extra to this installation. A bare `pip` would miss one of pipx or uv."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    is_uv = (distribution("edgewit").read_text("INSTALLER") or "").strip() == "uv"
    install = f"uv pip install --python {python}" if is_uv else f"{python} -m pip install"
    return f'{install} "edgewit[{extra}] @ {_source()}"'


def device_install() -> str:
    """The command that installs this version on another machine, or else a wheel that is handed to it."""
    source = _source()
    if source.startswith("file:") and not source.endswith(".whl"):
        source = _remote_of(Path(url2pathname(urlsplit(source).path)))
    if re.match(r"(git\+)?(https?|ssh|git)://", source):
        return f'pipx install "{_without_secrets(source)}"'
    return f"pipx install ./edgewit-{distribution('edgewit').version}-py3-none-any.whl"


def _source() -> str:
    """From the record that installers leave (PEP 610)."""
    record = distribution("edgewit").read_text("direct_url.json")
    if record is None or (_ROOT / ".git").exists():
        return _ROOT.as_uri()
    found = json.loads(record)
    return f"git+{found['url']}@{found['vcs_info']['commit_id']}" if "vcs_info" in found else found["url"]


def _remote_of(clone: Path) -> str:
    remote, commit = _git(clone, "remote", "get-url", "origin"), _git(clone, "rev-parse", "HEAD")
    remote = re.sub(r"^([^/:]+@[^/:]+):/?", r"ssh://\1/", remote)  # git's short form, which pip lacks
    return f"git+{remote}@{commit}"


def _without_secrets(address: str) -> str:
    """A password or a token may stand before the host, or in the query. SSH needs its user's name."""
    parts = urlsplit(address)
    user = f"{parts.username}@" if parts.username and parts.scheme.endswith("ssh") else ""
    return parts._replace(netloc=user + parts.netloc.rpartition("@")[2], query="").geturl()


def _git(folder: Path, *arguments: str) -> str:
    """What git prints, or nothing if the folder is no clone."""
    if not (folder / ".git").exists() or not shutil.which("git"):
        return ""
    return subprocess.run(["git", "-C", folder, *arguments], capture_output=True, text=True).stdout.strip()
