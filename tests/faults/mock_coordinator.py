"""A coordinator that says what a test tells it to, for `mock_server.answering`."""

import json
from dataclasses import replace

from edgewit.models.bundle import GRAPH, MANIFEST, parse_manifest
from edgewit.models.head import Head
from edgewit.protocol.labels import LabelList
from edgewit.protocol.tensors import sha256


class Coordinator:
    """Honest until a test changes `reply`, `blobs` or `trick`."""

    repeats_task = False

    def __init__(self, bundle):
        self.blobs, self.trick, self.paths, self.check_ins, self.uploads = {}, None, [], [], []
        self.files = {name: (bundle.path / name).read_bytes() for name in bundle.manifest.files}
        self.manifest = json.loads((bundle.path / MANIFEST).read_bytes())
        self.head = Head.blank(("not_funny", "funny"), bundle.manifest.feature_id, bundle.manifest.width)
        self.reply = self.honest = {"bundle": self.bundle(), **self.with_head(), **self.with_labels()}
        self.honest["text_privacy"] = 6

    def blob(self, data):
        self.blobs[sha256(data)] = data
        return sha256(data)

    def bundle(self, files=None, **fields):
        listed = {
            n: {"sha256": self.blob(d), "bytes": len(d)} for n, d in (self.files | (files or {})).items()
        }
        return self.blob(json.dumps(self.manifest | {"files": listed} | fields).encode())

    def with_head(self, **changes):
        return {"head": self.blob(replace(self.head, **changes).data)}

    def with_labels(self, *history):
        """The list of a run whose labels have had these names since its first head."""
        return {"label_list": self.blob(LabelList.derived("2" * 32, (self.head.labels, *history)).data)}

    def with_graph(self, graph):
        bundle = self.bundle({GRAPH: graph})
        return {"bundle": bundle, **self.with_head(feature_id=parse_manifest(self.blobs[bundle]).feature_id)}

    def with_task(self, **fields):
        task = {"id": "1" * 32, "kind": "evaluate", "run": "2" * 32, "round": 1, "allowance": {"share": 0.1}}
        fields["settings"] = {"text_privacy": 6} | fields.get("settings", {})
        return {"task": task | self.honest | fields}

    def __call__(self, request):
        self.paths.append(request.path)
        if self.trick:
            self.trick(request)
        elif request.path == "/v1/enrol":
            request.answer(b'{"token": "ew_mock"}')
        elif request.path == "/v1/check-in":
            self.check_ins.append(json.loads(request.body))
            request.answer(json.dumps(self.reply).encode())
        elif request.command == "PUT":
            self.uploads.append(request.body)
            if not self.repeats_task:
                self.reply = {name: value for name, value in self.reply.items() if name != "task"}
            request.answer(b'{"status": "late"}')
        else:
            request.answer(self.blobs[request.path.rpartition("/")[2]])
