"""Models whose files come from a hub on loopback, or whose tokenizers have settings of their own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, file_download
from transformers import AutoTokenizer

from edgewit.export.source import load_source
from edgewit.export.source.sentence_config import read_sentence_config
from edgewit.protocol.errors import EdgewitError
from tests.tiny_model import save_tiny_model


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It answers everything with the `status` and the `headers` that it has."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(server.status)
            for header in server.headers.items():
                self.send_header(*header)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        assert file_download.hf_hub_url("some/model", "file").startswith("http://127.0.0.1:")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [429, 503])
def test_a_file_that_the_hub_fails_to_give_is_absent_only_if_it_has_said_so(hub, status):
    hub.status, hub.headers = status, {}
    with pytest.raises(EdgewitError, match=r"did not supply some/model's modules\.json"):
        read_sentence_config("some/model")
    hub.status = 404
    assert read_sentence_config("some/model").pooling == "mean"
    hub.headers = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": "0" * 40}
    read_sentence_config("some/model")
    hub.status, hub.headers = status, {}
    assert read_sentence_config("some/model").pooling == "mean"


@pytest.fixture
def cased(tmp_path):
    folder = save_tiny_model(tmp_path / "model")
    spec = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    spec["normalizer"] |= {"lowercase": False, "strip_accents": False}
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    return folder


def test_a_tokenizers_settings_apply_as_in_transformers(cased):
    assert load_source(str(cased), None).tokenizer.encode("Hello Café").tokens[1:-1] == ["[UNK]"] * 2
    (cased / "tokenizer_config.json").write_text('{"do_lower_case": true, "strip_accents": true}')
    found = load_source(str(cased), None).tokenizer.encode("Hello Café")
    assert (
        found.ids == AutoTokenizer.from_pretrained(cased)("Hello Café").input_ids
        and "[UNK]" not in found.tokens
    )


def test_sentence_transformers_own_lower_case_applies(cased):
    (cased / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    assert load_source(str(cased), None).tokenizer.encode("The CAT").tokens[1:-1] == ["the", "cat"]


@pytest.mark.parametrize("splitter", ["basic", "mecab"])
def test_a_tokenizer_with_no_fast_form_is_refused(cased, splitter):
    (cased / "tokenizer.json").unlink()
    (cased / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n")
    settings = {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": splitter}
    (cased / "tokenizer_config.json").write_text(json.dumps(settings))
    with pytest.raises(EdgewitError, match="BertJapaneseTokenizer has no fast form"):
        load_source(str(cased), None)
