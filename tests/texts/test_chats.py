import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewit.texts.emoji import EMOJI_LABELS
from edgewit.texts.errors import InputError, InputWarning
from edgewit.texts.reading.decoding import MAX_FILE_BYTES
from edgewit.texts.reading.examples import Columns, Example, read_examples, read_texts
from tests.texts.writers import CHATS, INPUTS, android, ios, seeded, telegram, zipped

pytestmark = pytest.mark.filterwarnings("error::edgewit.texts.errors.InputWarning")
SAM = Columns(sender="sam")


@pytest.mark.parametrize(
    ("name", "dog"),
    [
        ("whatsapp_android.txt", "The dog ate my slipper and looked proud of it"),
        ("telegram_result.json", "The dog is very proud"),
    ],
)
def test_only_what_people_wrote_is_text_or_label(name, dog):
    expected = [Example("Pizza tonight", "food_drink"), Example(dog, "animals_nature")]
    assert read_examples(INPUTS / name, EMOJI_LABELS, SAM) == expected


@pytest.mark.parametrize("app", [android, ios])
@pytest.mark.parametrize(
    "stamp",
    [
        "09/03/2025, 20:01",
        "09/03/2025 à 20:01",
        "2025-03-09, 8:01 p.m.",
        "2025-03-09 20 h 01",
        "9/3/25, 8:01 p.\xa0m.",
        "9/3/25, 8:01 de la noche",
        "09-03-2025 20:01:02",
        "9.3.2025 klo 20.01",
        "9. 3. 2025 20:01",
        "9.03.25 г., 20:01 ч.",
        "2025. 03. 09. 20:01",
        "2025. 3. 9. 오후 8:01",
        "2025/3/9 晚上8:01",
        "2025年3月9日 20:01",
        "\u200f٩\u200f/٣\u200f/٢٠٢٥، ٨:٠١ م",
        "९/३/२५, ८:०१ अपराह्न",
        "3/9/2568 BE, 20:01:02",
        "3/9/R7, 20:01:02",
        "9 Mar 2025, 20:01",
        "Mar 9, 2025, 8:01 PM",
        "20:01, 09/03/2025",
        "3/9, 8:01 PM",
        "3/9 20:01",
        "2025-03-09, 20 h 01 min 02 s",
        "民國114/3/9 晚上8:01:02",
        "R7/03/09 20:01:02",
    ],
)
def test_any_locales_date_opens_a_message(save, app, stamp):
    path = save(app([("Sam", "Note: one - two\n\nand three"), ("Sam", "10:30 - lunch")], stamp))
    assert read_texts(path) == ["Note: one - two\n\nand three", "10:30 - lunch"]


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("Sam: <Medien ausgeschlossen>", None),
        ("Sam: <Media omitted>\nLook 🐶", "Look 🐶"),
        ("Sam: \u200eIMG-20250309-WA0001.jpg (archivo adjunto)\nLook", "Look"),
        ("Sam: Plan 🎉.pdf (file attached)\nPlan 🎉.pdf", None),
        ("Sam: location: https://maps.google.com/?q=1.5,2.5", None),
        ("Sam: This message was deleted", None),
        ("Sam: This message was deleted by admin Robin 🌸", None),
        ("Sam: Missed group video call", None),
        ("Sam: Talk 🎉.key (Datei angehängt)\nTalk 🎉.key", None),
        ("Sam: DOC-20250309-WA0001. (archivo adjunto)\nLook", "Look"),
        ("Sam: Logo 🎉.svg (file attached)", None),
        ("Sam: IMG-20250309-WA0001.jpg（ファイル添付）", None),
        ("Sam: <Media omitted> Look 🐶", "Look 🐶"),
        ("Sam: Hi @447700900123", "Hi"),
        ("Sam: Lunch @1230", "Lunch @1230"),
        ("Sam: null", None),
        ("Sam: Plan\n10.03.2025 10:00: dentist: card", "Plan\n10.03.2025 10:00: dentist: card"),
        ("Sam:", None),
        ("Sam: POLL:\nDinner?\nOPTION: 🍕 (1 vote)\nOPTION: 🍣 (0 votes)\n", None),
        ('Sam changed the group name from "A" to "Plan: B 🎉"', None),
        ("Robin 🌸 left", None),
        ("Sam: Yes 🍕 <This message was edited>", "Yes 🍕"),
        ("Sam: Hi @\u2068Robin 🌸\u2069", "Hi"),
        ("Sam: <3 you, a <b> c", "<3 you, a <b> c"),
        ("Sam: see example.com (it is good)", "see example.com (it is good)"),
        ("Sam: Plan\n10.03.2025 10:00 - dentist", "Plan\n10.03.2025 10:00 - dentist"),
    ],
)
def test_androids_own_words_are_left_out(save, line, written):
    path = save(android([("Sam", "first"), ("Sam", "next")]) + f"3/9/25, 8:02 AM - {line}\n")
    assert read_texts(path) == ["first", "next", *filter(None, [written])]


@pytest.mark.parametrize(
    ("mark", "body", "written"),
    [
        ("\u200e", "\u200eBild weggelassen", None),
        ("\u200e", "\u200e<Anhang: 00000001-PHOTO-2025-03-09.jpg>", None),
        ("\u200e", "Look 🐶 \u200e<attached: 00000001-PHOTO.jpg>", "Look 🐶"),
        ("\u200e", "Look 🐶 \u200eimage omitted", "Look 🐶"),
        ("\u200e", "Look 🐶 \u200eimage omitted \u200e<This message was edited>", "Look 🐶"),
        ("\u200e", "Plan 🎉.pdf • \u200e3 pages \u200edocument omitted", None),
        ("", "\u200eSam changed the group name to “🎉”", None),
        ("", "\u200ePOLL:\nDinner?\n\u200eOPTION: 🍕 (1 vote)", None),
        ("", "Yes \u200e<Tätä viestiä muokattiin>", "Yes"),
    ],
)
def test_what_ios_marks_as_its_own_is_left_out(save, mark, body, written):
    path = save(ios([("Sam", "first")]) + f"{mark}[09.03.25, 08:02:00] Sam: {body}\r\n")
    assert read_texts(path) == ["first", *filter(None, [written])]


@pytest.mark.parametrize("app", CHATS)
def test_several_senders_are_users_with_a_warning_and_one_can_be_chosen(save, app):
    path = save(CHATS[app]([("Sam", "tea ☕"), ("Robin 🌸", "dog 🐶")]))
    with pytest.warns(InputWarning, match="2 senders.*--sender"):
        assert [example.user for example in read_examples(path, EMOJI_LABELS)] == ["Sam", "Robin 🌸"]
    assert read_examples(path, EMOJI_LABELS, Columns(sender="robin")) == [Example("dog", "animals_nature")]
    with pytest.raises(InputError, match="Use one of: 'Sam', 'Robin 🌸'"):
        read_texts(path, Columns(sender="Alex"))
    with pytest.raises(InputError, match=r"chat, which has no labels.*--labels emoji"):
        read_examples(path, ["later", "urgent"])


def test_a_chat_may_open_with_many_notices_but_a_diary_is_no_chat(save):
    notice = "3/9/25, 8:00 AM - Robin 🌸 joined"
    with pytest.warns(InputWarning, match="no sender were left out: 101"):
        assert read_texts(save(f"{notice}\n" * 100 + android([("Sam", "hello")]))) == ["hello"]
    assert read_texts(save(f"{notice}\n" * 2)) == [notice] * 2


def test_a_telegram_account_holds_several_chats_and_a_forward_is_not_the_senders(save):
    chats = [json.loads(telegram([("Sam", text), ("Sam", "passed on")])) for text in ("one", "two")]
    for chat in chats:
        chat["messages"][-1]["forwarded_from"] = "News"
    assert read_texts(save(json.dumps({"about": "", "chats": {"list": chats}})), SAM) == ["one", "two"]


@pytest.mark.parametrize("stamp", ["09/03/2014 20:01:02", "3/9/14, 8:01:02 PM"])
def test_older_exports_from_ios_have_a_colon_after_the_date(save, stamp):
    path = save(f"{stamp}: Sam: one - two\nthree\n{stamp}: Robin 🌸 left\n{stamp}: Sam: <image omitted>\n")
    assert read_texts(path) == ["one - two\nthree"]


def test_a_name_may_hold_a_lone_quote(save):
    assert read_texts(save(android([("Sam 6'2\"", "hello")]))) == ["hello"]


def test_a_telegram_message_that_cannot_be_read_is_never_left_out_in_silence(save):
    chat = json.loads(telegram([("Sam", text) for text in ("one", "two", "three")]))
    service, one, two, three = chat["messages"]
    one |= {"type": "Message ", "edited": "2025-03-09T09:00:00"}
    two["type"] = "story"
    three["rich_message"] = {"blocks": three.pop("text")}
    chat["messages"] = [two, service, one, three]
    with pytest.warns(InputWarning, match=r"left out: 2 \(Message 1"):
        assert read_texts(save(json.dumps(chat))) == ["one"]
    with pytest.warns(InputWarning, match="left out: 1"):
        assert read_texts(save(json.dumps({"messages": [two | {"from_id": "user1"}]}))) == []


def test_lines_export_is_refused_by_name(save):
    with pytest.raises(InputError, match="LINE's export"):
        read_texts(save("[LINE] Chat history with Robin 🌸\n\n2025/03/09(Sun)\n20:01\tRobin 🌸\thello\n"))


def test_a_table_that_quotes_a_chat_stays_a_table(save):
    chat = android([("Sam", "one"), ("Sam", "two"), ("Sam", "three")]).strip().replace("\u202f", " ")
    path = save(f'text,label\n"Look:\n{chat}",a\n')
    assert read_examples(path) == [Example(f"Look:\n{chat}", "a")]
    with pytest.raises(InputError, match="Leave out --sender"):
        read_texts(path, SAM)


def test_a_zip_is_refused_before_it_is_unpacked(save, monkeypatch):
    bomb = zipped({"_chat.txt": bytes(MAX_FILE_BYTES + 1)})
    rare, several = zipped({"a.txt": "a"}, zipfile.ZIP_BZIP2), zipped({"a.txt": "a", "b.txt": "b"})
    monkeypatch.delattr(zipfile.ZipFile, "open")
    for content, message in [
        (bomb, "unpacks to more"),
        (rare, "rare compression"),
        (several, "several files"),
    ]:
        with pytest.raises(InputError, match=message):
            read_texts(save(content))


@pytest.mark.parametrize("app", CHATS)
@seeded
@given(st.lists(st.tuples(st.sampled_from(["Sam", "R. 🌸"]), st.text('ab1 \n:-[]/,"é🐶').map("x{}y".format))))
def test_a_senders_messages_are_read_back(save, app, messages):
    messages = [("Sam", "first"), *messages]
    assert read_texts(save(CHATS[app](messages)), SAM) == [text for who, text in messages if who == "Sam"]
