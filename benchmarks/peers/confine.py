"""Running a command where it can reach loopback alone. Ray and Flower call out unless they are stopped.

It needs Linux, util-linux and iproute2. The command also gets process ids of its own, so whatever it starts,
however detached, is all that it sees and ends when it does.
"""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_QUIET = {
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_TELEMETRY_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # or a busy machine starves the workers, while the rest of Ray polls on
    "UV_OFFLINE": "1",
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def run_confined(
    *command: object, environment: Mapping[str, str] | None = None, quiet: bool = True, timeout_s: float = 600
) -> str:
    """Run `command` in an empty home folder, and return its standard output.

    Without `quiet`, turning telemetry off is left to the command.
    """
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--mount-proc", "--kill-child"]
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # short, since Ray puts sockets under it
        if quiet:  # a Ray that finds no such file asks the clouds' metadata services where it is
            Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        done = subprocess.run(
            [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "confined", *map(str, command)],
            env={
                **dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), home),
                **(_QUIET if quiet else {}),
                # The same BLAS kernels as outside, or last bits and speeds would not compare.
                **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
                **ONE_THREAD,
                "LANG": "C.UTF-8",
                "PATH": f"{os.defpath}:/usr/sbin:/sbin",
                "PYTHONPATH": str(ROOT),
                **(environment or {}),
            },
            cwd=home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout_s,
        )
    if done.returncode:
        raise RuntimeError(f"The confined command failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout


def can_confine() -> bool:
    try:
        return sys.platform == "linux" and run_confined("echo", "yes") == "yes\n"
    except (OSError, RuntimeError):
        return False


def require_confinement() -> None:
    """Stop unless this process has no way out. A new namespace may hold idle tunnels, but no route."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    others = [name for _, name in socket.if_nameindex() if name != "lo" and _is_up(name)]
    if routes or others:
        sys.exit("This runs only in a loopback-only network namespace. Start it with run_confined.")


def _is_up(interface: str) -> bool:
    return bool(subprocess.check_output(["ip", "-oneline", "link", "show", "up", "dev", interface]).strip())
