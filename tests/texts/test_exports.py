"""Tickets, mail, budgets and chats as their tools export them. The files are model-written."""

import csv
import io
import json
import warnings
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgewit import Device, EdgewitError
from edgewit.texts.emoji import EMOJI_LABELS
from edgewit.texts.errors import InputError
from edgewit.texts.reading import mail
from edgewit.texts.reading.examples import Columns, read_examples, read_texts
from edgewit.texts.text import tidy_text
from tests.rig import edgewit_json
from tests.texts.writers import INPUTS, mailbox_of, message_of, ods, parquet, zipped

EXPORTS = INPUTS / "exports"
SIX = {"billing": 2, "bug": 2, "feature": 2}
EMOJIS = {"food_drink": 2, "travel_places": 1, "smileys_emotion": 1, "animals_nature": 1, "activities": 1}
EVERYONE = Columns(all_senders=True)
RESULTS = {
    "one_accent_cp1252.csv": (Columns(), {"bug": 1, "billing": 1, "feature": 2}, ""),
    "hf_minus_one.jsonl": (Columns(), {"0": 23, "1": 18, "2": 19}, "no label were left out: 30"),
    "ids_numpy.csv": (Columns(), {"0": 43, "1": 34, "2": 36}, ""),
    "gh_commas.csv": (Columns("title", "labels"), {"billing": 43, "bug": 34, "feature": 36}, ""),
    "argilla_flat.jsonl": (Columns(label="label.responses"), SIX, "discarded, were left out: 2"),
    "argilla_pending.jsonl": (Columns(), SIX, "no label were left out: 1"),
    "argilla_records.json": (Columns("fields.text", "responses.label.value"), SIX, ""),
    "actual_budget.csv": (
        Columns("Payee", "Category"),
        {"Groceries": 2, "Transport": 2, "Dining": 2},
        "out: 2",
    ),
    "ledger_escapes.csv": (Columns(), {"Groceries": 1, "Transport": 1, "Dining": 2}, ""),
    "title_body.csv": (Columns(("title", "body")), SIX, ""),
    "sheet_errors.csv": (Columns(), SIX, "placeholder, were left out: 3"),
    "gh_issues.json": (Columns("title", "labels"), SIX, ""),
    "jira.csv": (Columns("Summary", "Labels"), {"billing": 2, "bug": 3, "feature": 2}, ""),
    "takeout.mbox": (Columns(), SIX, ""),
    "mail_mh": (Columns(), SIX, ""),
    "six.ods": (Columns(), SIX, ""),
    "discord.csv": (Columns("Content"), EMOJIS, "no text were left out: 1"),
    "messenger.json": (EVERYONE, EMOJIS, ""),
    "messenger_messages.json": (EVERYONE, EMOJIS, ""),
    "slack_day.json": (EVERYONE, EMOJIS, ""),
}


def read(path, labels=None, columns=Columns(), **options):  # noqa: B008
    """The examples, and what was said of them besides the encoding."""
    with warnings.catch_warnings(record=True, action="always") as said:
        examples = read_examples(path, labels, columns, **options)
    told = " ".join(str(each.message) for each in said if "encoding" not in str(each.message))
    return [(each.text, each.label) for each in examples], told


def forms_of(name):
    data = (EXPORTS / name).read_bytes()
    text = data.decode("cp1252" if "1252" in name else "utf-8").replace("\r\n", "\n")
    yield from (text.replace("\n", end).encode() for end in ("\r\n", "\r"))
    yield from (text.encode(encoding) for encoding in ("utf-8-sig", "utf-16"))
    if name.endswith(".csv"):
        yield f"Export of March\n\n{text}".encode()
        rows = list(csv.reader(io.StringIO(text), delimiter=";" if "1252" in name else ",", escapechar="\\"))
        for separator in ",;\t|":
            csv.writer(out := io.StringIO(), delimiter=separator).writerows(rows)
            yield out.getvalue().encode()
        yield ods(rows)


@pytest.mark.parametrize("name", RESULTS)
def test_each_export_gives_its_examples_however_it_is_saved(save, name):
    columns, counts, warning = RESULTS[name]
    for labels in [EMOJI_LABELS] if counts is EMOJIS else [None, list(counts)]:
        examples, told = read(EXPORTS / name, labels, columns)
        assert Counter(label for _, label in examples) == counts
        assert warning in told if warning else not told
    for data in forms_of(name) if name not in ("mail_mh", "six.ods") else ():
        found, told = read(save(data, name), labels, columns)
        assert [(text.split(), label) for text, label in found] == [
            (t.split(), label) for t, label in examples
        ]
        assert warning in told if warning else not told


def test_the_texts_come_out_as_they_were_written():
    def texts(name):
        columns, counts, _ = RESULTS[name]
        return [
            text for text, _ in read(EXPORTS / name, EMOJI_LABELS if counts is EMOJIS else None, columns)[0]
        ]

    assert texts("one_accent_cp1252.csv")[0].startswith("Café")
    assert texts("ledger_escapes.csv")[1::2] == ['Lunch at "Blue Door" cafe', 'Pizza 12" large']
    assert texts("title_body.csv")[0] == "I was charged twice for the team account\nMore detail in note 0."
    assert texts("mail_mh")[0] == "Hello\nHello,\n\nI was charged twice for the team account.\n\nThanks"
    assert sorted(texts("mail_mh")) == sorted(texts("takeout.mbox"))
    assert texts("messenger.json") == texts("slack_day.json") == texts("discord.csv")
    assert not read(EXPORTS / "title_body.csv", None, Columns("title"))[1]


@pytest.mark.parametrize(
    ("name", "labels", "cause"),
    [
        ("onehot2.jsonl", None, "a flag for each label"),
        ("signal.txt", EMOJI_LABELS, "Signal's export.*one a line"),
        ("gh_issues.json", None, "'title', 'labels'.*--text-column"),
    ],
)
def test_what_is_unclear_is_refused_with_a_way_forward(name, labels, cause):
    with pytest.raises(InputError, match=cause):
        read_examples(EXPORTS / name, labels)


@pytest.mark.parametrize(
    "labels", [["-1", "0", "1"], ["-1", "1"], ["-2", "-1", "2"], ["Food, drink", "Yes, today", "None"]]
)
def test_labels_that_only_look_like_placeholders_or_lists_stay(save, labels):
    path = save("text,label\n" + "".join(f'a,"{label}"\n' for label in labels))
    assert read(path) == read(path, labels) == ([("a", label) for label in labels], "")


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "b c", "é"]), st.sets(st.sampled_from("xyz"), min_size=1)), min_size=1
    )
)
@settings(max_examples=15, derandomize=True, deadline=None)
def test_nested_fields_read_alike_in_json_parquet_and_pandas_csv(save, rows):
    items = [
        {"fields": {"title": t, "body": "more"}, "labels": [{"id": 1, "name": n} for n in sorted(tags)]}
        for t, tags in rows
    ]
    flat = io.StringIO()
    csv.writer(flat).writerows(
        [("fields.title", "fields.body", "labels")]
        + [(*each["fields"].values(), each["labels"]) for each in items]
    )
    files = (
        json.dumps({"total": 1, "issues": items}),
        parquet({key: [each[key] for each in items] for key in items[0]}),
        flat.getvalue(),
    )
    expected = [(f"{text}\nmore", name) for text, tags in rows for name in sorted(tags)], ""
    texts = ["fields.title", "fields.body"]
    assert all(read(save(data), None, Columns(texts)) == expected for data in files)
    assert all(read(save(data), None, Columns(texts, "labels.name")) == expected for data in files[:2])


WORDS = st.lists(
    st.sampled_from(["From here", ">", "é字😀", "=20", "--", "\n", "Subject: x", "w" * 90]), max_size=8
)


@given(st.lists(WORDS, min_size=1, max_size=3), st.sampled_from(["base64", "quoted-printable", "8bit"]))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_a_mailbox_gives_each_messages_subject_and_body(save, bodies, cte):
    rows = [(" ".join(["a", *words]), "bug") for words in bodies]
    expected = [(tidy_text(f"Héllo\n{text}"), label) for text, label in rows], ""
    data = mailbox_of(rows, cte=cte)
    assert read(save(data)) == read(save(zipped({"Takeout/Mail/All.mbox": data}))) == expected


def test_mail_is_read_from_html_beside_attachments_and_in_any_folder(tmp_path):
    message = message_of("<style>p {}</style><p>Gr&uuml;ße</p><p>again</p>", "", "html", "latin-1", "8bit")
    message.add_attachment("not this " * 300_000, filename="notes.txt")
    for name in ("bug/one.eml", "billing/cur/1700000000.M1P2.host,S=9", "feature.mbox"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(message.as_bytes(unixfrom=name.endswith("mbox")))
    assert read(tmp_path) == ([("Héllo\nGrüße again", label) for label in SIX], "")
    assert read_texts(tmp_path / "bug" / "one.eml") == read_texts(tmp_path / "bug") == ["Héllo\nGrüße again"]


def test_gmails_labels_that_a_run_lacks_are_left_out_and_named(save):
    examples, told = read(
        save(mailbox_of([("a", "Family,Spam"), ("b", "Family"), ("c", "Bug")])), ["bug", "spam"]
    )
    assert [label for _, label in examples] == ["spam", "bug"]
    assert "'Family'" in told and "no label were left out: 1" in told


def test_input_past_a_limit_is_refused(save, monkeypatch):
    for options in (
        {"of_rows": ' table:number-rows-repeated="900000000"'},
        {"of_cells": ' table:number-columns-repeated="9999999"'},
    ):
        with pytest.raises(InputError, match=r"more than"):
            read_examples(save(ods([("text", "label")], **options)))
    path = save(mailbox_of([("a" * 100, "bug")] * 3))
    for limit in ("MAX_MAIL_CHARS", "MAX_MAILBOX_BYTES"):
        with monkeypatch.context() as patch, pytest.raises(InputError, match="over the limit"):
            patch.setattr(mail, limit, 200)
            read_examples(path)


def test_a_device_keeps_unlabelled_texts_to_rate_and_other_peoples_messages_out(tmp_path, bundle):
    def add(name, *options):
        return edgewit_json("device", "add", EXPORTS / name, *options, "--home", tmp_path / "a")

    with Device.create(bundle.path, home=tmp_path / "a") as device:
        added = add(
            "actual_budget.csv",
            "--text-column",
            "Payee",
            "--text-column",
            "Notes",
            "--label-column",
            "Category",
        )
        assert (added["added"], added["to_rate"], device.suggest(None)) == (6, 1, ["Savings transfer"])
        assert "kept for you to rate: 2" in added["warnings"][0]
    with Device.create(bundle.path, EMOJI_LABELS, home=tmp_path / "b") as device:
        with pytest.raises(EdgewitError, match="2 senders"):
            device.add_file(EXPORTS / "slack_day.json")
        assert device.add_file(EXPORTS / "messenger.json", Columns(sender="A")).added == 3


CARDS = [
    {"name": "a", "labels": [{"name": "bug"}], "user": {"login": "x"}},
    {"name": "b", "labels": [{"name": "idea"}], "user": {"login": "y"}},
]
ANSWERS = [{"value": "bug", "status": "submitted"}, {"value": "idea", "status": "discarded"}]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ({"name": "A board", "labels": [{"name": "bug"}, {"name": "idea"}], "cards": CARDS}, Columns("name")),
        ({"name": "A board", "lists": CARDS[:1], "cards": CARDS}, Columns("cards.name", "cards.labels")),
        ({"data": {"issues": {"nodes": CARDS}}}, Columns("name")),
        (
            {"data": {"issues": {"nodes": CARDS}}},
            Columns("data.issues.nodes.name", "data.issues.nodes.labels.name"),
        ),
        ([CARDS[:1], CARDS[1:]], Columns("name")),
        ([{"text": "a", "r": ANSWERS}, {"text": "b", "r": [{"value": "idea"}]}], Columns(label="r.value")),
    ],
    ids=range(6),
)
def test_rows_are_found_wherever_a_document_has_them(save, content, columns):
    assert read(save(json.dumps(content)), None, columns) == ([("a", "bug"), ("b", "idea")], "")


@pytest.mark.parametrize("cell", ["[1. 0. 0.]", "[true,false]", "[0.9,0.1]"])
def test_flags_and_scores_are_no_classes(save, cell):
    with pytest.raises(InputError, match="a flag for each label"):
        read_examples(save(f'text,label\na,"{cell}"\n'))


def test_a_maildirs_own_folders_and_deleted_mail_are_no_examples(tmp_path):
    moved = message_of("moved")
    moved["X-Mozilla-Status"] = "0009"
    files = {
        "cur/1": message_of("new"),
        ".bug/cur/2:2,S": message_of("kept"),
        ".bug/cur/3:2,ST": message_of("gone"),
        ".bug/new/4": moved,
    }
    for name, message in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(message.as_bytes())
    (tmp_path / ".bug" / "dovecot-uidlist").write_text("3 V1 N5")
    examples, told = read(tmp_path)
    assert examples == [("Héllo\nkept", "bug")] and "no label were left out: 1" in told
