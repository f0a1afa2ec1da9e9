import csv
import io
import json
import subprocess
import sys
import zipfile

import click
import openpyxl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from edgewit.cli.options.columns import column_options
from edgewit.texts.errors import InputError, InputWarning
from edgewit.texts.reading.binary.workbooks import MAX_UNPACKED_BYTES
from edgewit.texts.reading.decoding import MAX_FILE_BYTES
from edgewit.texts.reading.examples import (
    MAX_TEXT_CHARS,
    Columns,
    Example,
    match_label,
    read_examples,
    read_other_texts,
    read_texts,
    tidy_text,
)
from edgewit.texts.reading.tables import MAX_ROWS

LABELS = ("dull", "funny")
HEADER = ("text", "label")
ROWS = [('It’s a "naïve" café, really; yes', "funny"), ("NA", "dull"), ("null", "dull"), ("a\n\nb", "funny")]
EXPECTED = [Example(*row) for row in ROWS]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
pytestmark = pytest.mark.filterwarnings("ignore:.*its encoding was guessed")
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def table(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


CLEAN = table([HEADER, *ROWS])
FORMS = {
    **{f"separator {s!r}": table([HEADER, *ROWS], delimiter=s) for s in ",;\t|"},
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "cp1252")
    },
    "old Mac": CLEAN.replace("\r\n", "\r").encode("cp1252"),
    "Excel's hint": "sep=:\r\n" + table([HEADER, *ROWS], delimiter=":"),
    "titles": 'My 12" list, mostly\n\ntext\n,,\n' + CLEAN + ",\n \n",
    "case and spaces": table([(" LABEL ", "Text"), *((f" {label.upper()} ", text) for text, label in ROWS)]),
    "joined files": table([HEADER, *ROWS[:2]]) + "\ufeff" + table([HEADER, *ROWS[2:]]),
    "trailing separators": table([HEADER, *((*row, "") for row in ROWS)]),
    "numbered past the data": table([("id", *HEADER), *((1, *row) for row in ROWS), (2, "", ""), (3,)]),
    "json lines": "\n\n".join(map(json.dumps, OBJECTS)),
    "json": json.dumps(OBJECTS, indent=2),
    "commented json": "// exported today\n" + json.dumps(OBJECTS),
    "fenced": f"```csv\n{CLEAN}```\n",
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "wrapped json": json.dumps({"version": 1, "data": OBJECTS}),
    "json columns": json.dumps({key: {n: row[key] for n, row in enumerate(OBJECTS)} for key in HEADER}),
    "json rows": json.dumps([HEADER, *ROWS]),
    "xlsx": workbook(Notes=[["Read me"]], Data=[["Title"], [], HEADER, *ROWS]),
}


@pytest.mark.parametrize("name", ["file", "file.csv", "file.json", "file.xlsx"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_examples_whatever_its_extension(save, form, name):
    path = save(FORMS[form], name)
    assert read_examples(path, LABELS) == EXPECTED
    assert read_texts(path) == [text for text, _ in ROWS]


REFUSALS = {
    "Row 3: The label 'fun' is unknown": "text,label\na,dull\nb,fun\n",
    r"Row 3 \(line 4\): The label 'c' is unknown": 'text,label\n"a\nb",dull\nc,c\n',
    "Row 2: It has 3 cells": "label,text\ndull,well, no\n",
    "Row 2: A cell opens with a quote": 'label,text\ndull,"oh\nfunny,b\n',
    "Row 2: Its quoted text seems to run on": 'text,label\n"a,dull\nb,funny\nc 12",dull\n',
    "Row 1: Several columns are named 'text'": "text,label,Text\na,dull,b\n",
    "Line 1: Several columns": '{"text": "a", "text": "b", "label": "dull"}',
    "'joke', 'label'.*--text-column": "Title\njoke,label\na,dull\n",
    "Line 2: It is not valid JSON": '{"text": "a", "label": "dull"}\n{"text": }',
    "Item 1: It has an array": '[{"text": {"en": "a"}, "label": "dull"}]',
    "nested too deeply": '{"text":' + "[" * 200_000,
    "Several sheets.*--sheet": workbook(A=[HEADER], B=[HEADER]),
    "Row 2 of sheet 'A'": workbook(A=[HEADER, ("a", "what")]),
    "span more than": workbook(A=[HEADER, *[[]] * 400, {"XFD": "stray"}]),
    "not a readable xlsx": workbook(A=[HEADER])[:500],
    "It is empty": "\n",
    "a PDF": b"%PDF-1.7",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_an_ambiguous_or_broken_file_is_refused_with_the_place_and_cause(save, message):
    with pytest.raises(InputError, match=f"bad.csv: .*{message}"):
        read_examples(save(REFUSALS[message], "bad.csv"), LABELS)


def test_files_past_the_limits_are_refused(save):
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", bytes(MAX_UNPACKED_BYTES + 1))
    for content, message in [
        (bomb.getvalue(), "unpacks to more"),
        (bytes(MAX_FILE_BYTES + 1), "limit of 64 MiB"),
        ("a\n" * (MAX_ROWS + 1), "limit of 500,000 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            read_texts(save(content))


def test_a_long_text_is_cut_in_a_file_and_refused_on_its_own(save):
    path = save("a" * MAX_TEXT_CHARS + "\n" + "b" * (MAX_TEXT_CHARS + 1))
    with pytest.warns(InputWarning, match=r"cut to that length: 1 \(Line 2"):
        assert read_texts(path) == ["a" * MAX_TEXT_CHARS, "b" * MAX_TEXT_CHARS]
    with pytest.raises(InputError, match="The text has 100,001 characters"):
        tidy_text("a" * (MAX_TEXT_CHARS + 1))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Schöne Grüße aus München", "cp1252"),
        ("Привет", "cp1251"),
        ("今日はとても良い天気ですね", "cp932"),
    ],
)
def test_a_guessed_encoding_is_named_with_the_option_that_settles_it(save, recwarn, text, encoding):
    path = save(f"text,label\n{text},dull\n".encode(encoding))
    assert read_texts(path, Columns(encoding=encoding)) == [text] and not recwarn
    with pytest.warns(InputWarning, match=f"guessed as .*{text}.*--encoding"):
        assert read_texts(path) == [text]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Děkuji, příští týden můžeme natřít plot", "cp1250"),
        ("Dziękuję, płot możemy pomalować wiosną", "cp1250"),
        ("Ačiū, tvorą galėsime nudažyti pavasarį", "cp1257"),
        ("Teşekkürler, çiti yarın boyayacağız", "cp1254"),
        ("It’s a naïve café with a fine crème brûlée", "cp1252"),
    ],
)
def test_a_few_lines_tell_the_windows_code_pages_apart(save, text, encoding):
    with pytest.warns(InputWarning, match=f"guessed as {encoding}"):
        assert read_texts(save((f"{text}\n" * 8).encode(encoding))) == [text] * 8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("last", ["plain", "é", "😀", "a +AOk- ~{ab~}", "\x1b[0m"])
def test_unicode_is_no_guess_however_late_its_first_accent(save, encoding, last):
    lines = ["An ordinary line of no great interest"] * 6000 + [last]
    assert read_texts(save("\n".join(lines).encode(encoding))) == lines


def test_damaged_utf_8_is_never_read_in_silence(save):
    path = save("text,label\nété,dull\n".encode() + b"caf\xe9,dull\n")
    with pytest.warns(InputWarning, match="not UTF-8.*--encoding"):
        read_examples(path, LABELS)
    with pytest.raises(InputError, match="Line 3 is not valid utf-8"):
        read_examples(path, LABELS, Columns(encoding="utf-8"))


def test_options_name_what_cannot_be_detected(save):
    path = save("Joke:Verdict:Who\nПривет:dull: ann \n".encode("cp1251"))
    columns = Columns("joke", "verdict", "who", ":", "cp1251")
    assert read_examples(path, LABELS, columns) == [Example("Привет", "dull", "ann")]
    path = save(workbook(A=[HEADER, ("a", "dull")], B=[HEADER, ("b", "dull")]))
    assert read_texts(path, Columns(sheet="b")) == ["b"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["cp1250", "utf-8", "utf-16"])
@pytest.mark.parametrize("content", ["id;Joke\n1;Děkuji, ano\n", 'text\n"Děkuji, ano"\n', "Děkuji, ano\n"])
def test_a_further_file_takes_the_options_that_fit_it(save, content, encoding):
    columns = Columns("joke", "verdict", "who", ";", "cp1250")
    assert read_other_texts(save(content.encode(encoding)), columns) == ["Děkuji, ano"]


def test_a_further_file_that_the_options_fit_is_refused_for_its_own_fault(save):
    with pytest.raises(InputError, match="Row 3: It has 3 cells"):
        read_other_texts(save("id,joke\na1,a\na2,b,c\n"), Columns("joke"))


def test_typed_cells_read_as_they_are_shown(save):
    rows = [(1984, 1.0), (2.5, True), ("007", 0)]
    expected = [Example("1984", "1"), Example("2.5", "true"), Example("007", "0")]
    assert read_examples(save(workbook(A=[HEADER, *rows]))) == expected
    assert read_examples(save(json.dumps([{"text": t, "label": v} for t, v in rows]))) == expected
    assert read_examples(save(table([HEADER, *rows])), ["0", "1", "true"]) == expected


def test_discovered_labels_take_their_first_spelling(save):
    examples = read_examples(save("text,label\na,Spam\nb, SPAM\nc,ham\n"))
    assert [example.label for example in examples] == ["Spam", "Spam", "ham"]


def test_labels_that_differ_only_in_case_must_be_spelled_exactly():
    assert match_label("US", ["us", "US"]) == "US"
    with pytest.raises(InputError, match="could be any of"):
        match_label("Us", ["us", "US"])


def test_plain_lines_keep_their_commas_quotes_order_and_repeats(save):
    lines = ["[news] a, b", '"Well," he said', "Call, text, or write", "text", '"open', "same", "same"]
    assert read_texts(save("\r\n\r\n".join(lines), "lines.txt")) == lines


def test_unquoted_text_is_whole_where_it_cannot_be_several_cells(save):
    assert read_texts(save('text\na, b\n"c, d"\n', "one.csv")) == ["a, b", "c, d"]
    assert read_texts(save('text\tlabel\n"Hi" she said\tdull\n')) == ['"Hi" she said']


def test_a_pipe_is_read_without_heavy_imports():
    code = (
        "import sys; from edgewit.texts.reading.examples import read_texts;"
        "print(read_texts('/dev/stdin'), {'python_calamine', 'pyarrow'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", code], input="a, b\nc\n", text=True, capture_output=True)
    assert result.stdout == "['a, b', 'c'] set()\n"


def test_a_text_has_one_normal_form():
    assert tidy_text("\ufeff cafe\u0301\r\na\x00\ud800 \ud83d\ude00 ") == "café\na\ufffd 😀"


@seeded
@given(st.text(st.characters(exclude_categories=())))
def test_tidying_twice_changes_nothing(text):
    tidy = tidy_text(text + "x")
    assert tidy_text(tidy.encode().decode()) == tidy


@seeded
@given(
    st.lists(st.text(" \t\n\"',;|aé字😀", min_size=1).filter(str.strip), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-16", "utf-16-be"]),
)
def test_whatever_the_csv_module_writes_is_read_back(save, texts, separator, encoding):
    content = table([HEADER, *((text, "dull") for text in texts)], delimiter=separator).encode(encoding)
    assert read_examples(save(content), LABELS) == [Example(text.strip(), "dull") for text in texts]


@seeded
@given(st.sampled_from(list(FORMS)), st.integers(0, 10_000), st.binary(max_size=4))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(save, form, at, damage):
    content = FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    at %= len(content)
    try:
        examples = read_examples(save(content[:at] + damage + content[at + 2 :]), LABELS)
    except InputError as error:
        assert "file: " in str(error)
    else:
        assert all(example.text and example.label in LABELS for example in examples)


def test_column_options_arrive_as_one_argument():
    @click.command()
    @column_options(label=False, user=False)
    @click.argument("text")
    def command(text, columns):
        click.echo(repr((text, columns)))

    result = CliRunner().invoke(command, ["hi", "--text-column", "joke", "--sheet", "B"])
    assert result.output.strip() == repr(("hi", Columns(text="joke", sheet="B")))
    assert CliRunner().invoke(command, ["hi", "--label-column", "x"]).exit_code == 2
