"""The browser reads manifests, and makes tokens and pooling weights, as the Python does."""

import json
import random
import struct

import msgspec
import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from edgewit.export.cleaning import cleaning_steps
from edgewit.models.bundle import Prompt, parse_manifest
from edgewit.models.tokens import TextReader
from edgewit.protocol.errors import EdgewitError
from edgewit.texts.datasets.sample import load_sample
from tests.tiny_model import _bert_tokenizer, _roberta_tokenizer

AWKWARD = [
    "",
    " ",
    "a [SEP] b [UNK] <s> </s> <pad> <unk>",
    "constructor __proto__ $& $1",
    "it's  we'll\t\n x ",
    "ΟΔΟΣ οδός İstanbul ǅ ẞ",
    "naïve cafe\u0301 ﬁn ２ ｶﾞ ½",
    "漢字𠀀𫠠かな 한국어 \u1112\u1161\u11ab",
    "привет мир",
    "नमस्ते दुनिया",
    "مرحبا بالعالم",
    "สวัสดี",
    "👨‍👩‍👧 ❤️ 1️⃣ 🇮🇳",
    "a\x00b\x1c\x85\xa0\u200b\ufeff\ufffd\u2028c",
    "RT @some_one: see https://a.example/x?y #Tag!!",
    "lone \ud83d half",
    "a" * 101,
    "😀" * 600 + " <a/b>",
    "The <cat/dog> sat",
    "<cat/dog>",
    "un<do/tie>d",
    "a < b / c d > e",
    "</x> <a/> <x/é😀>'s",
    "a  <b/c>  d",
    "a " * 40 + "<old/new>",
    "<" + "old " * 40 + "/new> one",
    "<" + "a " * 30 + "/" + "b " * 30 + ">",
    "<\x1c/a>",
]

_READ = """async ({ load, file, manifest, texts }) => {
  const { TextReader } = await load("models/tokens.js");
  const reader = new TextReader(file, manifest);
  return JSON.parse(texts).map((text) => reader.windows(text));
}"""


def awkward_texts(count):
    """With as many more that are made of their scraps."""
    draws, whole = random.Random(0), [*AWKWARD, *(example.text for example in load_sample()[:10])]

    def scrap():
        text = draws.choice(whole)
        return text[draws.randint(0, len(text)) :][:12]

    shapes = ("{}{}{}{}", "{} {} {} {}", "{}<{}/{}>{}", "{} <{}/{}> {}")
    return whole + [draws.choice(shapes).format(*(scrap() for _ in range(4))) for _ in range(count)]


def differences(js, file, pooling, max_length, prompt, texts, format=3):
    manifest = {
        "format": format,
        "pooling": pooling,
        "max_length": max_length,
        "prompt": msgspec.to_builtins(prompt),
    }
    found = js(_READ, file=file.read_bytes(), manifest=manifest, texts=json.dumps(texts))
    reader, wrong = TextReader(file, pooling, max_length, prompt, format == 3), []
    for text, windows in zip(texts, found, strict=True):
        if len(windows) != len(reader.windows(text)):
            wrong.append(("windows", text))
        for window, (ours, share) in zip(windows, reader.windows(text), strict=False):
            theirs, ids = (
                window["tokens"],
                [ours.inputs[name][0].tolist() for name in ("input_ids", "token_type_ids")],
            )
            if [theirs["ids"], theirs["types"]] != ids:
                wrong.append(("tokens", text))
            elif not np.array_equal(theirs["weights"], ours.weights) or abs(window["share"] - share) > 1e-9:
                wrong.append(("weights", text))
            elif theirs["isLegible"] != ours.is_legible:
                wrong.append(("legibility", text))
    return wrong


def spelling_table(spellings):
    """SentencePiece's double array, with a block of 256 units for each node's children."""
    units, strings, blocks = {0: 256 << 10}, b"", {b"": 256}
    keys = {old.encode(): new.encode() for old, new in spellings.items()}
    for start in sorted({key[:end] for key in keys for end in range(1, len(key) + 1)}):
        place, blocks[start] = blocks[start[:-1]] ^ start[-1], 256 * (len(blocks) + 1)
        units[place] = (place ^ blocks[start]) << 10 | (start in keys) << 8 | start[-1]
        if start in keys:
            units[blocks[start]] = 1 << 31 | len(strings)
            strings += keys[start] + b"\0"
    trie = np.array([units.get(place, 0) for place in range(256 * (len(blocks) + 1))], "<u4").tobytes()
    return struct.pack("<I", len(trie)) + trie + strings


def tokenizer_of(kind):
    if kind in ("bert", "tweets", "cased"):
        tokenizer = _bert_tokenizer()
    else:
        tokenizer = _roberta_tokenizer("roberta" if "roberta" in kind else "xlm-roberta")
    if kind == "tweets":
        tokenizer.normalizer = normalizers.Sequence([*cleaning_steps("tweet"), tokenizer.normalizer])
    if kind == "cased":
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFKD(), normalizers.StripAccents()])
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if kind == "spaced roberta":
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    if kind == "sentencepiece":
        spellings = {"ﬁ": "fi", "２": "2", "e\u0301": "e", "\u200b": " ", "\x1c": "", "❤": "love", "\n": " "}
        tokenizer.normalizer = normalizers.Precompiled(spelling_table(spellings))
        splits = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(splits), decoders.Metaspace()
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A </s>", "<s> $A </s> </s>:1 $B:1 </s>:1", [("<s>", 0), ("</s>", 2)]
        )
    return tokenizer


@pytest.mark.parametrize(
    "kind", ["bert", "tweets", "cased", "roberta", "spaced roberta", "unigram", "sentencepiece"]
)
def test_tokens_weights_and_legibility_are_the_same(js, tmp_path, kind):
    # Python's offsets slip by one when a table of spellings deletes a window's very first character.
    texts = [text for text in awkward_texts(50) if kind != "sentencepiece" or "\x1c" not in text]
    file = tmp_path / "tokenizer.json"
    tokenizer_of(kind).save(str(file))
    for options in (
        ("mean", 16, Prompt("a 😀: ", pooled=False)),
        ("cls", 8, None),
        ("edit", 64, None),
        ("edit", 17, Prompt("the ")),
    ):
        assert differences(js, file, *options, texts) == differences(js, file, *options, texts, 2) == []


def test_a_script_is_legible_letter_by_letter_only_if_the_vocabulary_has_words_of_it(js, tmp_path):
    greek, russian = "αβγδεζηθικλμνξο", "абвгдежзиклмноп"
    pieces = ["<unk>", "▁", *greek, *russian, "字", *(a + b for a in russian for b in russian)]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(["<unk>"])
    file = tmp_path / "tokenizer.json"
    tokenizer.save(str(file))
    texts, manifest = ["α β", "а б", "字", "ש"], {"pooling": "mean", "max_length": 8, "prompt": None}
    found = js(_READ, file=file.read_bytes(), manifest=manifest, texts=json.dumps(texts))
    assert [each[0]["tokens"]["isLegible"] for each in found] == [False, True, True, False]
    assert differences(js, file, "mean", 8, None, texts) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"normalizer": {"type": "Nmt"}}, "the normaliser Nmt"),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "the pre-tokenizer UnicodeScripts"),
        ({"model": {"type": "WordLevel"}}, "a WordLevel vocabulary"),
        ({"model": {"type": "BPE", "byte_fallback": True}}, "pieces for single bytes"),
        ({"added_tokens": [{"id": 5, "special": False}]}, "words that were added"),
    ],
)
def test_a_tokenizer_that_would_give_other_tokens_is_refused(js, change, cause):
    file = json.dumps(json.loads(_bert_tokenizer().to_str()) | change).encode()
    with pytest.raises(Exception, match=f"tokenizer has {cause}.*Python agent"):
        js(_READ, file=file, manifest={"pooling": "mean", "max_length": 8}, texts="[]")


def test_the_same_manifests_are_taken_with_the_same_defaults_and_feature_id(js):
    info = {"sha256": "ab" * 32, "bytes": 1}
    files = {"encoder.onnx": info, "tokenizer.json": info | {"sha256": "c" * 64}, "scaling.safetensors": info}
    usual = {"format": 1, "name": "a/é.1", "layers": 2, "pooling": "mean", "precision": "int8"}
    usual |= {"max_length": 8, "width": 4, "files": files}
    prompts = [
        {"text": 'q: "é"\n\x01\x7f😀\\'},
        {"text": "😀" * 1000, "pooled": False},
        {"text": ""},
        None,
        {},
    ]
    prompts += [{"text": "a" * 1001}, {"text": "a", "x": 1}, {"text": "a", "pooled": 1}, {"text": "\ud800"}]
    wrong_files = [info | {"bytes": 2**20 + 1}, info | {"bytes": 0}, info | {"sha256": "AB" * 32}, [], {}]
    changes = [{}, {"cleaning": "tweet"}, {"format": 2}, {"format": 3}, {"prompt": {"text": "a"}}, {"x": 1}]
    changes += [{"format": 2, "prompt": prompt} for prompt in prompts]
    changes += [{"files": files | {"scaling.safetensors": each}} for each in wrong_files]
    changes += [{"files": files | {"../x": info}}, {"name": "a\n"}, {"name": "a" * 201}, {"featureId": "a"}]
    changes += [
        {key: value} for key in usual for value in (None, 0, 7, 129, 8193, 32769, 2.5, "cls", True, [])
    ]
    manifests = [usual | change for change in changes] + [
        {k: usual[k] for k in usual if k != n} for n in usual
    ]
    whole = json.dumps(usual).encode()
    blobs = [json.dumps(each).encode() for each in manifests] + [b"", b"null", b"\xff", whole + b" " * 2**16]
    found = js(
        """async ({ load, blobs }) => {
          const { parseManifest } = await load("models/bundle.js");
          const { EdgewitError } = await load("protocol/errors.js");
          return blobs.map((blob) => {
            try { return parseManifest(blob); }
            catch (error) { if (error instanceof EdgewitError) return null; throw error; }
          });
        }""",
        blobs=blobs,
    )
    for blob, theirs in zip(blobs, found, strict=True):
        try:
            ours = parse_manifest(blob)
        except EdgewitError:
            assert theirs is None, blob
        else:
            assert theirs == {"prompt": None, **msgspec.to_builtins(ours), "featureId": ours.feature_id}
    assert all(found[:2])
