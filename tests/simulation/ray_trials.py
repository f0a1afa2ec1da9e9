"""The programs that test_ray.py runs inside a loopback-only namespace. Each prints what it saw as JSON."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil

from benchmarks.peers.confine import require_confinement
from edgewit.models.bundle import Bundle
from edgewit.protocol.errors import EdgewitError
from edgewit.simulation.engines import open_engine
from edgewit.simulation.features import encode_texts
from edgewit.texts.datasets.sample import load_sample

MODULE = "tests.simulation.ray_trials"


def outcome(bundle, engine):
    """Features, in two jobs, and a sweep's heads and scores, in four."""
    from edgewit.protocol.settings import Settings
    from edgewit.simulation import Example, Layout, from_examples, sweep

    texts = [f"{item.text}{end}" for item in load_sample() for end in ("", "!")]
    with open_engine(engine, 1 if engine == "local" else None) as started:
        features = encode_texts(bundle, texts, started)
        examples = [Example(item.text, item.kind) for item in load_sample()]
        data, vary = from_examples(examples), {"strategy": ["fedavg", "fedadam"]}
        workers = 1 if engine == "local" else 2
        swept = sweep(
            data,
            bundle,
            vary,
            Settings(automatic="none", rounds=2),
            Layout(devices=5),
            seeds=2,
            engine=engine,
            workers=workers,
        )
        nodes = jobs_by_node() if engine == "ray" else None
    runs = [[run.head_sha256, run.test.macro_f1] for cell in swept.cells for run in cell.runs]
    return {"features": hashlib.sha256(features).hexdigest(), "runs": runs}, nodes


def jobs_by_node():
    """For each node, the libraries that its workers have loaded, which shows what work it was given."""
    nodes = {}
    for raylet in (process for process in psutil.process_iter() if process.name() == "raylet"):
        mapped = "".join(Path(f"/proc/{worker.pid}/maps").read_text() for worker in raylet.children())
        nodes[raylet.pid] = [name for name in ("onnxruntime", "libtorch") if name in mapped]
    return list(nodes.values())


def two_nodes(bundle):
    """The driver's bundle lies on a mount of its own, so the nodes cannot read it from the disk."""
    from ray.cluster_utils import Cluster

    cluster, hidden = Cluster(), Path("hidden").absolute()
    for _ in range(2):
        cluster.add_node(num_cpus=1, object_store_memory=100 * 2**20, include_dashboard=False)
    hidden.mkdir()
    steps = [
        ["mount", "-t", "tmpfs", "tmpfs", str(hidden)],
        ["cp", "-r", bundle, str(hidden / "bundle")],
        [sys.executable, "-m", MODULE, "driver", str(hidden / "bundle")],
    ]
    environment = {**os.environ, "RAY_ADDRESS": cluster.address}
    script = " && ".join(map(shlex.join, steps))
    printed = subprocess.check_output(["unshare", "--mount", "sh", "-c", script], env=environment)
    assert not any(hidden.iterdir())
    return json.loads(printed.splitlines()[-1])


def driver(bundle):
    return outcome(Bundle.open(bundle), "ray")


def halve(refused, number):
    if number == refused:
        raise EdgewitError(f"Not {number}.")
    return number / 2


def own_ray():
    before, halves, refusal = dict(os.environ), [], None
    with open_engine("ray", 1) as engine:
        try:
            halves.extend(engine.map(halve, 6, [2, 4, 6, 8]))
        except EdgewitError as error:
            refusal = str(error)
        listening = {c.laddr.ip for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN}
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return {
        "halves": halves,
        "refusal": refusal,
        "listening": sorted(listening),
        "tries_to_leave": int(counts[names.index("OutNoRoutes")]),
        "changed": [name for name, value in before.items() if os.environ.get(name) != value],
        "left": [path.name for path in Path.home().glob("ray*/**/*")],
    }


def absent_cluster():
    os.environ["RAY_ADDRESS"] = "127.0.0.1:6379"
    try:
        with open_engine("ray") as engine:
            return list(engine.map(halve, 0, [2]))
    except EdgewitError as error:
        return str(error)


if __name__ == "__main__":
    require_confinement()
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
