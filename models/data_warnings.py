"""Warnings about data that reads rightly, and would still make a useless model.

What an encoder cannot read is found from what its tokenizer does, so this holds for any bundle and script.
"""

import random
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .bundle import Manifest
from .tokens import LEAST_PIECES, Piece, TextReader, letters_of

MULTILINGUAL_RECIPE = "text-multilingual"

_MOST_TEXTS = 1000  # that are tokenised, which gives a share to within about 3 points
_LEAST_SHARE = 0.05  # of the texts, for a fault to matter
_LEAST_LETTERS = 20  # of a script, to judge how it is read
_MOST_UNKNOWN = 0.1  # of a script's letters
_MOST_SPELLED = 3  # letters that are read one at a time, for each that is read in a longer piece
_SHORT = range(3, 7)  # letters in a word
_ENDINGS = ".,;:!?"
_LEAST_WORDS = 100  # that are short, to judge a language
_SHORT_SHARE = 0.15  # of all words, in prose
_MOST_BROKEN = 0.35  # of the short words
_LEAST_EXAMPLES = 5  # of a label, for a device to expect a prediction of it
_RARE = 0.1  # of an even share
_MOST_VOTERS = 8  # of a text's unknown characters, in a guess at its label
_MOST_NAMED = 5
_LEAST_SCORED = 30  # examples, to compare a model with chance
_DEVIATIONS = 2.5  # by which a model must beat chance
_FAIR_KAPPA = 0.25  # which is enough on however few examples


class _Text(NamedTuple):
    text: str
    label: Hashable
    pieces: list[Piece]
    is_cut: bool


def text_warnings(reader: TextReader, manifest: Manifest, labelled: Mapping[str, Hashable]) -> list[str]:
    """What keeps a bundle from reading these texts, each given with a label. Many are judged by a sample."""
    drawn = random.Random(0).sample(list(labelled), min(len(labelled), _MOST_TEXTS))
    texts = [_Text(text, labelled[text], *reader.pieces(text)) for text in drawn]

    def matters(count: int) -> bool:
        return count > 0 and count >= _LEAST_SHARE * len(texts)

    def share(count: int) -> str:
        if len(texts) == len(labelled):
            return f"{count:,} of {len(texts):,} texts"
        return f"about {count / len(texts):.0%} of {len(labelled):,} texts"

    warnings = []
    cut = sum(text.is_cut for text in texts)
    if matters(cut) and not manifest.reads_whole_texts:
        warnings.append(
            f"The encoder reads only the start of long texts: {share(cut)} are cut at {manifest.max_length} "
            "tokens. Export the bundle again and roll it out, to have whole texts read."
        )
    scripts, in_scripts = _poorly_read_scripts(reader, texts)
    symbols, with_symbols = _unknown_symbols_that_tell_the_label(reader, texts)
    alike = _count_alike(texts)
    if matters(in_scripts):
        cause = f"{share(in_scripts)} are in a script that it lacks or can only spell out ({_named(scripts)})"
    elif symbols:
        cause = f"in {share(with_symbols)}, the label goes with characters that it lacks ({_named(symbols)})"
    elif matters(alike):
        cause = f"{share(alike)} look the same to it as another text with another label"
    else:
        return warnings + _language_warnings(manifest, texts)
    return [*warnings, f"The encoder cannot tell these texts apart: {cause}. {_remedy(manifest)}"]


def label_warnings(never_predicted: Mapping[str, int], by: str) -> list[str]:
    """`never_predicted` has each such label's number of examples, and `by` says by what and where."""
    if not never_predicted:
        return []
    commonest_first = sorted(never_predicted, key=lambda label: -never_predicted[label])
    count = len(commonest_first)
    subject = "A label is" if count == 1 else f"{count:,} labels are"
    named = _named([repr(label) for label in commonest_first])
    them = "it" if count == 1 else "them"
    return [f"{subject} never predicted by {by}: {named}. Add examples of {them}, or train for more rounds."]


def chance_warnings(scorings: Sequence[Sequence[np.ndarray]], where: str) -> list[str]:
    """A warning unless some way of scoring beats chance. It gives the figures of the first.

    Each has a tally for each group that it scores. Chance is what a group's own predictions get when they
    are shuffled, so it allows for uneven labels.
    """
    first, *others = map(_against_chance, scorings)
    if first is None or any(found and found[0] for found in (first, *others)):
        return []
    _, right, by_chance = first
    return [
        f"The model is no better than chance {where}: it gets {right:.0%} right, and guessing would get "
        f"{by_chance:.0%}. Check that the labels belong to their texts, add examples, or try another bundle."
    ]


def device_label_warnings(
    predict: Callable[[str], Sequence[str]],
    examples: Sequence[tuple[str, str]],
    newest: int,
    is_trained: bool,
) -> list[str]:
    """The labels of the `newest` examples that a device gives to none of their texts.

    Until the fleet has trained that is to be expected, and so only a rare label is reported.
    """
    totals = Counter(label for _, label in examples)
    rare_below = _RARE * len(examples) / max(len(totals), 1)
    counts = Counter(label for _, label in examples[-newest:])
    unseen = {
        label: count
        for label, count in counts.items()
        if count >= _LEAST_EXAMPLES and (is_trained or totals[label] < rare_below)
    }
    # A label's own texts are the likeliest to get it, so when all is well this takes few predictions.
    waiting = dict(examples[-newest:])
    while unseen and waiting:
        text = next((text for text, label in waiting.items() if label in unseen), next(iter(waiting)))
        del waiting[text]
        for label in predict(text):
            unseen.pop(label, None)
    return label_warnings(unseen, "this device, on the texts just added")


def _against_chance(tallies: Sequence[np.ndarray]) -> tuple[bool, float, float] | None:
    """Whether the hits beat chance, their share, and that of chance. None where that cannot be told."""
    size = hits = expected = variance = 0.0
    for true, said, right in tallies:
        count = float(true.sum())
        both, either = true / count * said / count, (true + said) / count
        chance = float(both.sum())
        size, hits, expected = size + count, hits + float(right.sum()), expected + count * chance
        variance += count * (chance + chance**2 - float(both @ either))  # that of Cohen's kappa, at chance
    if size < _LEAST_SCORED or variance < 1e-6:  # one label for every text has a warning of its own
        return None
    needed = min(_DEVIATIONS * variance**0.5, _FAIR_KAPPA * (size - expected))
    return hits - expected >= needed, hits / size, expected / size


def _language_warnings(manifest: Manifest, texts: Sequence[_Text]) -> list[str]:
    broken = _share_of_broken_words(texts)
    if broken <= _MOST_BROKEN or manifest.name == MULTILINGUAL_RECIPE:
        return []
    return [
        f"The encoder seems not to know the language of these texts: it breaks {broken:.0%} of their short "
        f"words into pieces. The recipe {MULTILINGUAL_RECIPE} knows many languages: try it for a new run."
    ]


def _poorly_read_scripts(reader: TextReader, texts: Sequence[_Text]) -> tuple[list[str], int]:
    """The scripts that the vocabulary has no words of, and how many texts are largely in those."""
    letters, unknown, spelled, joined = (Counter[str]() for _ in range(4))
    by_text = []
    for text in texts:
        own = Counter[str]()
        for piece in text.pieces:
            script, count = letters_of(piece.text)
            own[script] += count
            if piece.is_unknown:
                # WordPiece loses a whole word to an emoji that touches it, which is no fault of the script.
                if not all(character.isascii() for character in piece.text if character.isalpha()):
                    unknown[script] += count
            elif count > 1:
                joined[script] += count
            elif not piece.is_word:  # a word of one letter cannot be read in any other way
                spelled[script] += count
        letters.update(own)
        by_text.append(own)
    judged = [script for script, count in letters.most_common() if count >= _LEAST_LETTERS]
    spelled_out = {script for script in judged if spelled[script] > _MOST_SPELLED * joined[script]}
    if spelled_out:  # even a vocabulary that knows Chinese reads many a text one character at a time
        known = Counter(script for script, count in map(letters_of, reader.vocabulary()) if count > 1)
        spelled_out = {script for script in spelled_out if known[script] < LEAST_PIECES}
    poor = [
        script
        for script in judged
        if script in spelled_out or unknown[script] > _MOST_UNKNOWN * letters[script]
    ]
    return poor, sum(3 * sum(own[script] for script in poor) > own.total() for own in by_text)


def _share_of_broken_words(texts: Sequence[_Text]) -> float:
    """Of the short words in Latin script, or 0 when those are few.

    A vocabulary holds the short words of its own languages whole. Names and jargon are mostly longer, have
    capitals, or are joined to digits and signs.
    """
    broken = counted = words = 0
    for text in texts:
        plain = {word.strip(_ENDINGS) for word in text.text.split()}
        for _, group in groupby(text.pieces, lambda piece: piece.word):
            pieces = [piece.text.strip() for piece in group]
            word = "".join(pieces)
            words += word.isalpha()
            if len(word) in _SHORT and word in plain and word.isalpha() and word.islower():
                is_latin = letters_of(word)[0] == "Latin"
                counted += is_latin
                broken += is_latin and sum(map(bool, pieces)) > 1
    return broken / counted if counted >= max(_LEAST_WORDS, _SHORT_SHARE * words) else 0.0


def _unknown_symbols_that_tell_the_label(reader: TextReader, texts: Sequence[_Text]) -> tuple[list[str], int]:
    """The characters that the encoder lacks, and how many texts have one, unless they are mere decoration.

    Each text's label is guessed from the labels of the other texts with its characters. The encoder does
    see that something is unknown, so the guesses must beat the commonest label of the texts that have any.
    """

    @cache
    def is_lacking(character: str) -> bool:
        if character.isascii() or unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf", "Zs"):
            return False
        pieces, _ = reader.pieces(character)
        return not pieces or any(piece.is_unknown for piece in pieces)

    marked = [(list(filter(is_lacking, dict.fromkeys(text.text))), text.label) for text in texts]
    marked = [(characters, label) for characters, label in marked if characters]
    labels_of: defaultdict[str, Counter[Hashable]] = defaultdict(Counter)
    for characters, label in marked:
        for character in characters:
            labels_of[character][label] += 1
    usual = Counter(label for _, label in marked)
    right = 0
    for characters, label in marked:
        votes = Counter[Hashable]()
        for character in characters[:_MOST_VOTERS]:
            votes.update(labels_of[character])
            votes[label] -= 1
        guess = max(+votes or usual, key=lambda other: (votes[other], usual[other]))
        right += guess == label
    gain = right - max(usual.values(), default=0)
    at_stake = len(texts) - max(Counter(text.label for text in texts).values(), default=0)
    if gain < max(_LEAST_EXAMPLES, at_stake / 4):
        return [], 0
    return sorted(labels_of, key=lambda character: -labels_of[character].total()), len(marked)


def _count_alike(texts: Sequence[_Text]) -> int:
    """How many whole texts have the very tokens of a text with another label."""
    labels_of: defaultdict[tuple[int, ...], list[Hashable]] = defaultdict(list)
    for text in texts:
        if not text.is_cut:
            labels_of[tuple(piece.id for piece in text.pieces)].append(text.label)
    return sum(len(labels) for labels in labels_of.values() if len(set(labels)) > 1)


def _remedy(manifest: Manifest) -> str:
    cleaning = "" if manifest.cleaning == "none" else ", with --cleaning none"
    if manifest.name == MULTILINGUAL_RECIPE:
        return f"No recipe reads more, so export a model that was made for such texts{cleaning}."
    return f"The recipe {MULTILINGUAL_RECIPE} reads most scripts and emojis: use it for a new run{cleaning}."


def _named(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
