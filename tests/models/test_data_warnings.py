"""Data that would make a useless model. The texts here are model-written and model-labelled."""

import json

import numpy as np
import pytest
from msgspec import UNSET
from msgspec.structs import replace
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from edgewit.export.cleaning import cleaning_steps
from edgewit.export.recipes import RECIPES
from edgewit.models.bundle import TOKENIZER
from edgewit.models.data_warnings import (
    MULTILINGUAL_RECIPE,
    chance_warnings,
    device_label_warnings,
    text_warnings,
)
from edgewit.models.metrics import tally
from edgewit.models.tokens import TextReader
from tests.rig import edgewit, rated
from tests.scripts import MESSAGES

PLAIN = dict(rated(count=48))
OTHER_SCRIPTS = sorted(MESSAGES.keys() - {"English", "German"})


@pytest.fixture
def warnings_of(bundle, tmp_path):
    def check(labelled, tokenizer=None, pooling="mean", **manifest):
        file = bundle.path / TOKENIZER
        if tokenizer:
            file = tmp_path / TOKENIZER
            tokenizer.save(str(file))
        stored = replace(bundle.manifest, format=1, pooled_layers=UNSET, **manifest)
        return text_warnings(TextReader(file, pooling, 128, reads_whole_texts=False), stored, labelled)

    return check


def learned(kind, texts, size):
    """A tokenizer that has met these texts. At size 0 it has their characters, and no longer piece."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = kind
    alphabet = pre_tokenizers.ByteLevel.alphabet() if isinstance(kind, pre_tokenizers.ByteLevel) else []
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=["<unk>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def numbered(texts):
    return {text: place for place, text in enumerate(texts)}


@pytest.mark.parametrize("pooling", ["mean", "edit"])
def test_plain_english_gets_none(warnings_of, pooling):
    assert warnings_of(dict(rated(count=600)), pooling=pooling) == []
    assert warnings_of({}) == []


def test_cut_texts_are_counted_and_are_not_blamed_on_the_script(warnings_of):
    (warning,) = warnings_of({f"{'the ' * 130}{text}": label for text, label in PLAIN.items()})
    assert "48 of 48 texts are cut at 128 tokens" in warning and "roll it out" in warning


def test_a_text_that_just_fits_is_not_cut_and_a_few_long_ones_pass(warnings_of):
    assert warnings_of({"the " * 126: "a"}) == []
    assert warnings_of({"the " * 127: "a"})
    assert warnings_of({**PLAIN, "the " * 200: "funny"}) == []


def test_many_texts_are_judged_by_a_sample_whatever_their_order(warnings_of):
    labelled = {f"{number} {'the ' * (130 if number >= 50_000 else 1)}": "a" for number in range(100_000)}
    (warning,) = warnings_of(labelled)
    assert any(f"about {share}% of 100,000 texts" in warning for share in range(45, 56))


@pytest.mark.parametrize("language", OTHER_SCRIPTS)
def test_a_script_is_judged_by_what_the_tokenizer_does_with_it(warnings_of, language):
    texts = [f"{text} {number}" for text in MESSAGES[language] for number in range(3)]
    words, as_bytes = pre_tokenizers.Metaspace(), pre_tokenizers.ByteLevel()
    for lacking in (None, learned(words, texts, 0), learned(as_bytes, MESSAGES["English"], 1000)):
        warning = warnings_of(numbered(texts), lacking)[-1]  # as bytes, some are also cut
        assert "cannot tell these texts apart: 9 of 9 texts" in warning and MULTILINGUAL_RECIPE in warning
    assert warnings_of(numbered(texts), learned(words, texts, 1000)) == []


@pytest.mark.parametrize("language", OTHER_SCRIPTS)
def test_one_text_is_legible_only_to_a_vocabulary_with_words_of_its_script(bundle, tmp_path, language):
    def legible(tokenizer):
        tokenizer.save(str(tmp_path / TOKENIZER))
        reader = TextReader(tmp_path / TOKENIZER, "mean", 128)
        return {reader.read(text).is_legible for text in MESSAGES[language]}

    assert legible(Tokenizer.from_file(str(bundle.path / TOKENIZER))) == {False}
    assert legible(learned(pre_tokenizers.Metaspace(), MESSAGES[language], 1000)) == {True}
    if language not in ("Chinese", "Japanese"):  # an ideograph is a word
        assert legible(learned(pre_tokenizers.Metaspace(), MESSAGES[language], 0)) == {False}


def test_single_letters_are_legible_in_a_script_that_the_vocabulary_has_many_words_of(tmp_path):
    letters = "абвгдежзиклмнопр"
    pairs = [first + second for first in letters for second in letters]
    learned(pre_tokenizers.Whitespace(), pairs, 1000).save(str(tmp_path / TOKENIZER))
    assert TextReader(tmp_path / TOKENIZER, "mean", 128).read("а б в").is_legible


def test_an_accent_an_emoji_or_a_quoted_word_leaves_english_legible(bundle):
    reader = TextReader(bundle.path / TOKENIZER, "mean", 128)
    assert all(reader.read(f"{text} {extra}").is_legible for text in PLAIN for extra in ("café", "😀", "да"))


def test_another_language_in_latin_script_is_pointed_to_the_multilingual_recipe(warnings_of):
    german = numbered(f"{text} {number}" for text in MESSAGES["German"] for number in range(20))
    (warning,) = warnings_of(german)
    assert "language" in warning and MULTILINGUAL_RECIPE in warning
    assert warnings_of(german, name=MULTILINGUAL_RECIPE) == []
    assert warnings_of(german, learned(pre_tokenizers.Metaspace(), german, 1000)) == []


def test_jargon_is_not_taken_for_another_language(warnings_of):
    jargon = "GTK libxml2 --dev /usr/bin kubernetes x86_64 qt5 nginx"
    assert warnings_of({f"{text} {jargon}": label for text, label in PLAIN.items()}) == []


def guesses(seed, size, shares, skill=0.0):
    """The tally of a model that knows this share of the labels, and guesses the rest."""
    random = np.random.default_rng(seed)
    labels, guessed = random.choice(len(shares), (2, size), p=shares)
    return tally(np.eye(len(shares))[np.where(random.random(size) < skill, labels, guessed)], labels)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 0.1), (0.1,) * 10])
def test_guessing_is_warned_of_and_a_little_skill_is_not(shares):
    def warned(size, skill):
        return sum(bool(chance_warnings([[guesses(seed, size, shares, skill)]], "")) for seed in range(100))

    assert warned(200, skill=0) >= 95 and warned(2000, skill=0.2) == 0 and warned(10, skill=0) == 0


def test_people_who_disagree_are_no_fault_but_their_own_shares_are_no_skill():
    head = [guesses(0, 400, (0.5, 0.5))]
    assert not chance_warnings([head, [guesses(seed, 200, (0.5, 0.5), skill=0.8) for seed in (1, 2)]], "")
    assert chance_warnings([head, [guesses(1, 200, (0.9, 0.1)), guesses(2, 200, (0.1, 0.9))]], "")


def test_a_minority_in_another_script_is_counted_and_a_quoted_word_is_not(warnings_of):
    (warning,) = warnings_of(PLAIN | numbered(MESSAGES["Russian"]))
    assert "3 of 51 texts" in warning and "Cyrillic" in warning
    assert warnings_of({f"{text} да": label for text, label in PLAIN.items()}) == []


def test_a_script_that_the_vocabulary_has_many_words_of_may_be_spelled_at_times(warnings_of):
    assert warnings_of(numbered(["xqzvk wjxq zzkv", "qqxj vkzw jjqx"])) == []


def test_an_emoji_that_touches_a_word_is_not_blamed_on_the_script(warnings_of):
    (warning,) = warnings_of({f"{number} news{'🚨😴'[number % 2]}": number % 2 for number in range(40)})
    assert "🚨" in warning and "Latin" not in warning


@pytest.mark.parametrize("rare", [False, True])
def test_emojis_that_carry_the_label_are_named_though_no_two_texts_are_alike(warnings_of, rare):
    urgent = range(0, 300, 30 if rare else 2)
    labelled = {f"The news {n} {('😴🐢', '🚨🔥')[n in urgent][n % 7 % 2]}": n in urgent for n in range(300)}
    (warning,) = warnings_of(labelled)
    assert "cannot tell these texts apart" in warning and "🚨" in warning and MULTILINGUAL_RECIPE in warning


def test_emojis_that_only_decorate_get_none(warnings_of):
    assert warnings_of({f"{text} {'😴🐢🚨'[len(text) % 3]}": label for text, label in PLAIN.items()}) == []


def test_texts_with_the_same_tokens_and_other_labels_are_counted(warnings_of):
    shouted = {text.upper(): "shouted" for text in list(PLAIN)[:10]}
    assert "20 of 58 texts look the same" in warnings_of(PLAIN | shouted)[0]
    assert warnings_of(PLAIN | {text.upper(): label for text, label in PLAIN.items()}) == []


def test_the_remedy_is_a_recipe_and_never_the_one_in_use(warnings_of):
    assert MULTILINGUAL_RECIPE in RECIPES
    (warning,) = warnings_of(numbered(MESSAGES["Thai"]), name=MULTILINGUAL_RECIPE)
    assert MULTILINGUAL_RECIPE not in warning and "export a model" in warning


def test_cleaning_that_removes_the_signal_is_named(warnings_of):
    tokenizer = learned(pre_tokenizers.Metaspace(), PLAIN, 2000)
    tokenizer.normalizer = normalizers.Sequence(cleaning_steps("tweet"))
    labelled = {f"{text} {face}": face for text in PLAIN for face in "🚨😴"}
    assert "--cleaning none" in warnings_of(labelled, tokenizer, cleaning="tweet")[0]


@pytest.mark.parametrize(
    ("urgent", "is_trained", "warned"), [(8, False, True), (100, False, False), (100, True, True)]
)
def test_before_the_fleet_has_trained_only_a_rare_label_is_missed(urgent, is_trained, warned):
    examples = [(str(number), "urgent" if number < urgent else "later") for number in range(250)]
    found = device_label_warnings(lambda _: ["later"], examples, 256, is_trained)
    assert ["never predicted" in each and "'urgent'" in each for each in found] == [True] * warned
    assert device_label_warnings(lambda text: [dict(examples)[text]], examples, 256, is_trained) == []


def test_a_device_warns_in_python_and_in_the_shell(rig, tmp_path):
    device = rig.start().device()
    assert device.add(PLAIN.items()).warnings == []
    result = device.add((text, "funny") for text in MESSAGES["Hindi"])
    assert (result.added, result.skipped) == (3, 0) and "Devanagari" in result.warnings[0]

    (tmp_path / "mine.csv").write_text(
        f"text,label\n{MESSAGES['Hindi'][0].replace(',', '')} और,funny\n", "utf-8"
    )
    done = edgewit("device", "add", tmp_path / "mine.csv", "--home", rig.root / "device", "--json")
    (warning,) = json.loads(done.stdout)["warnings"]
    assert "Devanagari" in warning and warning in done.stderr
