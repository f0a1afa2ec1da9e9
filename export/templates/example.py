"""Classify texts with the model in this folder.

pip install numpy onnxruntime "tokenizers>=0.22,<1"
python example.py "A text" "Another text"
"""

import json
import os
import re
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this on import

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

onnxruntime.disable_telemetry_events()  # some Windows builds ignore the variable

folder = Path(__file__).parent
session = onnxruntime.InferenceSession(str(folder / "classifier.onnx"), providers=["CPUExecutionProvider"])
about = session.get_modelmeta().custom_metadata_map
labels, max_length = json.loads(about["labels"]), int(about["max_length"])

tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(max_length)
tokenizer.encode_special_tokens = True  # a typed "[SEP]" stays text
prompt = about.get("prompt", "")
prompt_tokens = len(tokenizer.encode(prompt)) - 1


def classify(text: str) -> dict[str, float]:
    """Each label's probability. Run one text at a time: in a batch, int8 makes each depend on the others."""
    text = re.sub("[\ud800-\udfff]", "\ufffd", text[: 32 * max_length])
    old, start, end = None, 0, 0
    if (
        about["pooling"] == "edit"
    ):  # "Senate passes <budget/cake>" is the pair ("Senate passes cake", "budget")
        for mark in re.finditer(r"<([^<>/]*)/([^<>/]*)>", text):
            if mark[1].strip() and (new := mark[2].strip()):
                old, start, end = mark[1].strip(), mark.start(), mark.start() + len(new)
                text = text[:start] + new + text[mark.end() :]
                break
    tokens = tokenizer.encode(prompt + text, old)
    start, end = (start + len(prompt), end + len(prompt)) if old else (0, 0)
    places = zip(tokens.sequence_ids, tokens.offsets, strict=True)
    rows = {
        "input_ids": tokens.ids,
        "attention_mask": tokens.attention_mask,
        "token_type_ids": tokens.type_ids,
        "new_word_mask": [side == 0 and first < end and last > start for side, (first, last) in places],
        "after_prompt_mask": [place >= min(prompt_tokens, len(tokens) - 1) for place in range(len(tokens))],
        "old_word_mask": [side == 1 for side in tokens.sequence_ids],
    }
    feed = {node.name: np.array([rows[node.name]], np.int64) for node in session.get_inputs()}
    return dict(zip(labels, np.ravel(np.array(session.run(None, feed))).tolist(), strict=True))


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["Time flies like an arrow"]:
        print(json.dumps({"text": argument, "scores": classify(argument)}))
