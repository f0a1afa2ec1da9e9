import csv
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import normalizers

from edgewit.export.cleaning import cleaning_steps
from edgewit.texts.datasets import public
from edgewit.texts.datasets.sample import load_sample
from edgewit.texts.emoji import EMOJI_LABELS, emoji_characters, label_by_emoji
from edgewit.texts.errors import InputError
from edgewit.texts.reading.examples import Example, has_labels
from edgewit.texts.typography import plain_words

clean = normalizers.Sequence(cleaning_steps("tweet")).normalize_str


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A folder whose files stand in for the published ones, which cannot be shipped."""
    monkeypatch.setattr(public, "path_of", lambda _, file: tmp_path / file)
    return tmp_path


@pytest.mark.parametrize(
    ("emoji", "label"),
    [
        ("😂", "smileys_emotion"),
        ("\u2764", "smileys_emotion"),
        ("\u2764\ufe0f\u200d🔥", "smileys_emotion"),
        ("👁\ufe0f\u200d🗨\ufe0f", "smileys_emotion"),
        ("🙏🏽", "people_body"),
        ("👩🏿\u200d🚀", "people_body"),
        ("👨\u200d👩\u200d👧", "people_body"),
        ("🌹", "animals_nature"),
        ("☕", "food_drink"),
        ("🔥", "travel_places"),
        ("🎉", "activities"),
        ("💡", "objects"),
        ("1\ufe0f\u20e3", "symbols"),
        ("#\u20e3", "symbols"),
        ("🇮🇳", "flags"),
        ("🏳\ufe0f\u200d🌈", "flags"),
        ("🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f", "flags"),
        ("\U0001fae9", "smileys_emotion"),
        ("\U0001fa8a", "objects"),
        ("🦀", "food_drink"),
        ("\U0001faff", "unknown"),
    ],
)
def test_each_emoji_gives_one_example_of_its_group(emoji, label):
    assert label in EMOJI_LABELS
    assert label_by_emoji(f"top 10{emoji}{emoji}day") == [Example("top 10 day", label)] * 2


def test_every_emoji_of_unicode_15_keeps_the_label_that_devices_have_stored():
    later = "1F6D8 1FA89 1FA8A 1FA8E 1FA8F 1FABE 1FAC6 1FAC8 1FACD 1FADC 1FADF 1FAE9 1FAEA 1FAEF"
    earlier = sorted(set(emoji_characters()) - {chr(int(point, 16)) for point in later.split()})
    table = "".join(emoji + label_by_emoji(f"a {emoji}")[0].label for emoji in earlier)
    released = "c09fa3fed10d19a60df414a1af3e7793f083943fbdf54928f1a1d65e93a6a9a8"  # of b4e72dd's table
    assert (len(earlier), sha256(table.encode()).hexdigest()) == (1377, released)


def test_a_part_of_an_emoji_is_unknown():
    assert label_by_emoji("a 🏽 b \U0001f1ee") == [Example("a b", "unknown")] * 2


@pytest.mark.parametrize("message", ["", "no emoji #1 *", "😂 🙏", "\u200d😂\ufe0f\ufe0f \u200c"])
def test_a_message_needs_both_an_emoji_and_a_text(message):
    assert label_by_emoji(message) == []


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("RT @Some_One: Start 2 ART!! https://t.co/x1 #दिल_से", "user start art url hashtag"),
        ("ज़िंदगी में हँसी। १२३ क्\u200dष र्\u200cय", "ज़िंदगी में हँसी क्\u200dष र्\u200cय"),
        ("👨\u200d👩\u200d👧वाह\u2764\ufe0f 1\ufe0f\u20e3 #\ufe0f\u20e3 \u2139\ufe0f", "वाह"),
        ("12 !", ""),
    ],
)
def test_tweet_cleaning_follows_the_paper(text, cleaned):
    assert clean(text) == cleaned
    assert cleaning_steps("none") == []


@given(st.text())
def test_cleaning_leaves_no_emoji_digit_or_stray_space(text):
    cleaned = clean(f"{text}😂{text}")
    assert cleaned == " ".join(cleaned.split())
    assert not label_by_emoji(f"a {cleaned}") and not any(map(str.isdecimal, cleaned))


def test_no_two_sides_of_the_hindi_set_share_a_cleaned_text(published):
    texts = [f"{item.text} नमस्ते" for item in load_sample()[:150]]
    forms = {"train": "{} @a #एक 😂😂", "val": "RT {}!! 12 @ब_2 #b 🌹", "test": "🙏 {} @c। #c"}
    for part, form in forms.items():
        rows = [form.format(text.upper() if part == "val" else text) for text in texts]
        with (published / f"hindi_{part}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("label", "text"), *((0, row) for row in [*rows, "12! 😂", "कुछ"])])
    splits = public.load_splits("emoji-hindi")
    parts = splits.train, splits.validation, splits.test
    sides = [{clean(example.text) for example in part} for part in parts]
    assert sum(map(len, parts)) == 4 * len(texts)
    assert all(sides) and sum(map(len, sides)) == len(set().union(*sides)) == len(texts)


def test_tweeteval_keeps_its_splits_and_its_stray_selectors(published):
    (published / "mapping.txt").write_text("0\t❤\t_red_heart_\t\n1\t🇺🇸\t_United_States_\t\n", "utf-8")
    for part in ("train", "val", "test"):
        (published / f"{part}_text.txt").write_text(f"{part} \ufe0f \nb\u2028c\n", "utf-8")
        (published / f"{part}_labels.txt").write_text("0\n1\n")
    splits = public.load_splits("tweeteval-emoji")
    assert splits.validation == [Example("val \ufe0f", "red_heart"), Example("b\u2028c", "united_states")]


def test_oneliners_are_plain_words_and_in_one_class_only(published):
    (published / "Jokes16000.txt").write_bytes(b"Wait\x85 caf\xe9!\nIn both.\nwait, CAF\xc9\n")
    (published / "MIX16000.txt").write_bytes(b"In Both\nThe band 's album .\n")
    splits = public.load_splits("oneliners")
    found = sorted((e.text, e.label) for e in (*splits.train, *splits.validation, *splits.test))
    assert found == [("the band's album", "not_funny"), ("wait café", "funny")]


def test_banking77_keeps_its_test_split_and_validates_on_texts_that_it_does_not_train_on(published):
    questions = [f"Where is card {number}?" for number in range(200)]
    rows = [(text, "card_arrival") for text in questions] + [(text.upper(), "lost?") for text in questions]
    for name, part in (("train.csv", rows), ("test.csv", [("\nLost, I think", "lost?")])):
        with (published / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "category"), *part])
    splits = public.load_splits("banking77")
    assert splits.labels == ("card_arrival", "lost?")
    assert splits.test == [Example("Lost, I think", "lost?")]
    assert len(splits.train) + len(splits.validation) == 400 and 20 <= len(splits.validation) <= 60
    assert not {e.text.lower() for e in splits.train} & {e.text.lower() for e in splits.validation}


def test_typography_is_evened_out():
    assert plain_words("“It’s A Dog 's 'Life'” , is n't it ?") == "it's a dog's life isn't it"


def test_an_unknown_set_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="oneliners"):
        public.load_splits("jokes")


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ("text,label\na,b\n", True),
        ("message;Label\na;b\n", True),
        ('{"text": "a", "label": "b"}\n{"text": "c"}\n', True),
        ("id,text\n1,a\n", False),
        ('"Hello, there\nlabel me 😂\n', False),
        ('["a", "b"]', False),
    ],
)
def test_a_label_column_is_noticed(tmp_path, contents, expected):
    (tmp_path / "file").write_text(contents, "utf-8")
    assert has_labels(tmp_path / "file") is expected
