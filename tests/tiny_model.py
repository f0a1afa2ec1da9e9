"""A tiny random encoder with a real tokenizer, so that tests can export without a download."""

import string
from collections import Counter
from pathlib import Path

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from edgewit.texts.datasets.sample import load_sample

FAMILIES = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")
WIDTH = 32


def save_tiny_model(folder, family="bert"):
    """Save a seeded 2-layer model of width 32 in `folder`, and return the folder."""
    import torch
    from transformers import AutoConfig, AutoModel

    folder = Path(folder)
    tokenizer = _roberta_tokenizer(family) if family in FAMILIES[2:] else _bert_tokenizer()
    config = AutoConfig.for_model(
        family,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=WIDTH,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=130,
        **{"hidden_dim" if family == "distilbert" else "intermediate_size": 2 * WIDTH},
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = AutoModel.from_config(config)
        # At the default scale the layers barely change the embeddings, and a broken one would pass.
        for name, weight in model.named_parameters():
            if weight.ndim == 2 and "embeddings" not in name:
                torch.nn.init.normal_(weight, std=0.1)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def _words():
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    counts = Counter(word for example in load_sample() for word, _ in split(example.text.lower()))
    return sorted(counts)


def _numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def _bert_tokenizer():
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    letters = string.ascii_lowercase + string.digits
    vocabulary = _numbered([*special, *letters, *string.punctuation, *(f"##{c}" for c in letters), *_words()])
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(special)
    return tokenizer


def _roberta_tokenizer(family):
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    if family == "roberta":
        vocabulary = _numbered([*special, *sorted(pre_tokenizers.ByteLevel.alphabet())])
        merges = [("Ġ", letter) for letter in string.ascii_lowercase]
        tokenizer = Tokenizer(models.BPE(_numbered([*vocabulary, *map("".join, merges)]), merges))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        pieces = _numbered([*special, "▁", *string.printable[:94], *(f"▁{word}" for word in _words())])
        tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    tokenizer.add_special_tokens(special)
    return tokenizer
