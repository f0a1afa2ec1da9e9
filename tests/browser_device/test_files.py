"""Texts, labels and files in the browser: tidied and written as in Python, and never misread in silence."""

import json
import random
import sys

import pytest

from edgewit.device_app.examples.exporting import as_file
from edgewit.texts.errors import InputError
from edgewit.texts.text import match_label, name_key, tidy_text

LABELS = ["funny", "not funny", "-1", "Straße"]
SCRAPS = [
    *'""\',,;|\t\n\r =+-@＝#1٣²_é😀\x00\x1c\x85\xa0\ufeff\u200b\u2028\ud83d\\',
    "e\u0301",
    "\r\r\n",
    "a b",
]
SCRAPS += ["text", "label", ",funny\n", "sep=", "1.0", "{", "["]

_CALL = """async ({ load, module, name, cases }) => {
  const call = (await load(module))[name], { EdgewitError } = await load("protocol/errors.js");
  return JSON.stringify(await Promise.all(cases.map(async (given) => {
    try { return await call(...(typeof given === "string" ? JSON.parse(given) : given)); }
    catch (error) { if (error instanceof EdgewitError) return { error: error.message }; throw error; }
  })));
}"""


def each(js, module, name, cases):
    """The function's result or error for each list of arguments. JSON carries lone surrogates across."""
    cases = [given if isinstance(given[0], bytes) else json.dumps(given) for given in cases]
    return json.loads(js(_CALL, module=f"texts/{module}.js", name=name, cases=cases))


def in_python(function, *given):
    try:
        return function(*given)
    except InputError as error:
        return {"error": str(error)}


def read(js, content, name="a.csv"):
    data = content if isinstance(content, bytes) else content.encode()
    return each(js, "reading", "readExamples", [[data, name, LABELS]])[0]


def pairs(reading):
    assert "error" not in reading, reading
    return [(example["text"], example["label"]) for example in reading["examples"]]


def scrappy_texts(count):
    draws = random.Random(0)
    return ["".join(draws.choices(SCRAPS, k=draws.randint(0, 7))) for _ in range(count)]


def test_texts_are_tidied_alike(js):
    texts = [
        *scrappy_texts(500),
        "😀" * 100_000,
        "😀" * 100_001,
        "e\u0301" * 100_000,
        "e" + "\u0344" * 300,
        "a" + " " * 10**5 + "b",
    ]
    assert each(js, "text", "tidyText", [[text] for text in texts]) == [
        in_python(tidy_text, t) for t in texts
    ]


def test_names_have_the_same_keys(js):
    cased = [letter for letter in map(chr, range(sys.maxunicode)) if letter.lower() != letter.upper()]
    names = [*scrappy_texts(300), *cased, "ΟΔΟΣ", " -12.00 ", "1.05", "❤️", "ﬁ２"]
    assert each(js, "text", "nameKey", [[name] for name in names]) == list(map(name_key, names))


def test_labels_are_matched_alike(js):
    labels = [*LABELS, "ab", "AB"]
    cases = [[value, labels] for value in ("ab", "Ab", " NOT  funny", "-1.0", "STRASSE", "", "x\n" * 30)]
    assert each(js, "text", "matchLabel", cases) == [in_python(match_label, *given) for given in cases]


def test_it_writes_the_bytes_that_python_does_and_reads_back_all_that_python_writes(js):
    texts = [text for text in (in_python(tidy_text, t) for t in scrappy_texts(600)) if isinstance(text, str)]
    labels = [*LABELS[:4], None, ["=a", "b,c"]]
    rows = [
        {"text": text, "label": labels[number % 6], "edgewit": {"made": ["-a"]}}
        for number, text in enumerate(texts)
    ]
    call = "async ({ load, rows }) => (await load('texts/writing.js')).asCsv(rows)"
    assert js(call, rows=rows) == as_file(rows)
    listed = [[each] if isinstance(each, str) else each for each in labels]
    expected = [
        {"text": text, "labels": listed[number % 6], "state": {"made": ["-a"]}}
        for number, text in enumerate(texts)
    ]
    for suffix in (".csv", ".tsv", ".json", ".jsonl"):
        assert read(js, as_file(rows, suffix), f"examples{suffix}") == {
            "examples": [],
            "exported": expected,
            "warnings": [],
        }


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-8-sig"])
def test_what_excel_saves_is_read_as_device_add_reads_it(js, encoding):
    found = read(js, "text;label\r\nIt’s a naïve café;funny\r\n#NAME?;funny\r\n;funny\r\n".encode(encoding))
    assert pairs(found) == [("It’s a naïve café", "funny")] and "left out: 2" in found["warnings"][-1]
    assert ("guessed" in found["warnings"][0]) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        ("A.CSV", '\ufeffsep=;\r\nLabel ; Text;;\r\n;;;\r\nFUNNY;Hi, 5" nail;;\r\n;Bye;;\r\n\r\n', None),
        ("a.csv", 'text, label\r "Hi, 5"" nail" , funny\rtext,label\rBye\r', None),
        ("a.txt", 'My "jokes\n\ntext\tlabel\nHi, 5" nail\tfunny\nBye\t\n', "above the header"),
        ("a.csv", ',text,label,Notes\n0,"Hi, 5"" nail",funny,x\n1,Bye,,\n', "'notes'"),
        (
            "a",
            '{"Text": "Hi, 5\\" nail", "label": "Funny", "id": 1}\n\n{"text": "Bye", "label": null}',
            "'id'",
        ),
        ("a.txt", '```csv\ntext,label\n"Hi, 5"" nail",funny\nBye,\n```\n', None),
        ("a.json", '[{"text": "Hi, 5\\" nail", "label": "funny"}, "Bye"]', None),
    ],
)
def test_files_as_people_save_them(js, name, content, warning):
    found = read(js, content, name)
    assert pairs(found) == [('Hi, 5" nail', "funny"), ("Bye", None)]
    assert [warning in said for said in found["warnings"]] == ([True] if warning else [])


def test_lines_and_single_columns_keep_their_commas_and_quotes(js):
    lines = ["Call, text, or write", '"Hi" she said', "Well, funny", "[sic]"]
    pasted = ["\n\n".join(lines), "\n".join(["text", *lines]), "\t\n".join(["text\tlabel", *lines])]
    for found in each(js, "reading", "readPasted", [[text, LABELS] for text in pasted]):
        assert pairs(found) == [(line, None) for line in lines]


def test_a_long_text_is_cut_with_a_warning(js):
    found = read(js, "a\n" + "b" * 100_001, "a.txt")
    assert pairs(found) == [("a", None), ("b" * 100_000, None)]
    assert "Line 2" in found["warnings"][0]


def test_what_is_not_read_is_refused_with_its_place_and_cause(js):
    cases = [
        ("a.xlsx", b"PK\x03\x04", "not .xlsx. Save it as CSV"),
        ("a.csv", b"PK\x03\x04\0\0\xff\x01" * 9, "may be a workbook"),
        ("a.csv", b'text,edgewit\na,"{""spent"": ""none""}"', "Row 2: Its last column is damaged"),
        ("a.txt", b"{\\rtf1 hi}", "formatted document"),
        ("a.txt", b" \n", "no texts"),
        ("a.txt", b"a\n" * 50_001, "50,000 texts"),
        ("a.txt", b"12/31/23, 9:15 PM - Ann: hi", "Line 1 is from a chat"),
        ("a.txt", b"[31.12.23, 21:15:02] Ann: hi", "Line 1 is from a chat"),
        ("a.txt", b"joke,kind\nhi,funny\nho,not funny", "Line 2 seems to have columns"),
        ("a.txt", b"ham\thi\nspam\tho", "Line 1 seems to have columns"),
        ("a.csv", b"hi,funny", "Row 1: No column is named 'text'"),
        ("a.csv", b"text,Text\na,b", "Row 1: One column must be named text"),
        ("a.csv", b'text,label\n"a\nb",funny\nc,sad', "Row 3 (line 4): The label 'sad' is unknown"),
        ("a.csv", b"label,text\nfunny,Hi, you", "Row 2: It fills a column that has no name"),
        ("a.csv", b"label,text,\nfunny,a,\nfunny,Hi, you", "Row 3: It fills a column that has no name"),
        ("a.csv", b'text,label\na,funny\n"b,funny\nc,funny', "Row 3: A cell opens with a quote"),
        ("a.csv", b'text,label\n"a,funny\nb",funny', "Row 2: A cell opens with a quote"),
        ("a.csv", b'text\n"a\nb "c" d', "Row 2: A cell opens with a quote"),
        ("a.jsonl", b'{"text": "a"}\n{"text": ', "Line 2: It is not valid JSON"),
        ("a.jsonl", b'{"text": "a", "label": "funny", "answer": "reject"}', "Line 1: Its answer is 'reject'"),
        ("a.json", b'[{"text": "a"}, {"text": "b", "label": ["funny"]}]', "Item 2: It is not one text"),
        ("a.json", b'{"name": "Ann", "messages": []}', "chat"),
    ]
    found = each(js, "reading", "readExamples", [[data, name, LABELS] for name, data, _ in cases])
    for result, (name, _, cause) in zip(found, cases, strict=True):
        assert result["error"].startswith(f"{name}: ")
        assert cause in result["error"]
    with pytest.raises(Exception, match="16 MiB"):
        js("async ({ load }) => (await load('texts/reading.js')).readExamples(new Uint8Array(2e7), '', [])")
