import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from edgewit.cli.corpus import corpus
from edgewit.texts.corpus.building import drop_near_duplicates, grow, pick_negatives
from edgewit.texts.corpus.pages import MAX_TAGS, SavedPage, read_page
from edgewit.texts.datasets.sample import load_sample
from edgewit.texts.errors import InputError
from edgewit.texts.reading.examples import read_examples

SEED, OTHER = "My kettle is seeing someone else.", "The café’s clock has resigned."


def page(folder, html, name="page.html", encoding="utf-8"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(html.encode(encoding))
    return read_page(folder / name, folder)


@pytest.mark.parametrize(
    "layout",
    [
        "<ul><li>{}<li><b>{}</b></ul><ul><li>Read our other pages<li>Write to us here</ul>",
        "<ol><li class=odd><p>{}</p></li><li class=even><p>{}</p></li></ol>",
        "<div><h1>The best of them</h1><p>{}<p>{}</div><div><p>All rights are reserved</div>",
        "<td><font>1. {}<BR>\n2. {}<br><script>var a = 1</script></font>",
        "{}<br><br>The café’s clock<br>has resigned.<br><br>",
        "<table><tr><td>{}<td>sent in on Monday<tr><td>{}<td>sent in on Friday</table>",
        "<div><p class=joke>{}<p class=by>sent in today</div><div><p class=joke>{}<p class=by>by a cat</div>",
        "<pre>- {}\r\n- {}</pre>",
        "<div>" * 3000 + "<p>{}<p>{}",
    ],
    ids=range(9),
)
def test_a_seed_brings_its_own_enumeration_and_no_other(tmp_path, layout):
    found = page(tmp_path, layout.format("my KETTLE is seeing&nbsp;someone else!", OTHER))
    assert grow([SEED], [found], 1, 30) == [[OTHER]]


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [
        ("iso-8859-1", "cp1252"),
        ("iso-8859-1", "utf-8"),
        ("", "cp1252"),
        ("utf-8", "utf-16"),
        ("x", "utf-8-sig"),
    ],
)
def test_a_page_is_read_in_its_true_encoding(tmp_path, declared, encoding):
    html = f'<meta charset="{declared}"><li>{SEED}<li>{OTHER}'
    assert page(tmp_path, html, encoding=encoding).enumerations == [[SEED, OTHER]]


@pytest.mark.parametrize(
    ("head", "url"),
    [
        (
            "<!-- saved from url=(0016)http://a.test/x -->\n<link rel=canonical href=//b.test>",
            "http://a.test/x",
        ),
        ("<link href='https://b.test/y' rel='Canonical'>", "https://b.test/y"),
        ("<meta property='og:url' content='https://c.test/z'>", "https://c.test/z"),
        ("<link rel=canonical href>", "site/page.html"),
    ],
)
def test_a_page_knows_its_url(tmp_path, head, url):
    assert page(tmp_path, head, "site/page.html").url == url


def test_a_page_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit"):
        page(tmp_path, "<div>" * (MAX_TAGS + 1))


def test_each_pass_reaches_one_list_further():
    a, b, c = (f"this is line {name}" for name in "abc")
    pages = [SavedPage("", [[a, b, "Home", "long " * 31], [b, c]])]
    assert grow([a], pages, 1, 30) == [[b]]
    assert grow([a], pages, 9, 30) == [[b], [c], []]


def common_subsequence(a, b):
    row = [0] * (len(b) + 1)
    for x in a:
        above, row = row, [0]
        for at, y in enumerate(b):
            row.append(above[at] + 1 if x == y else max(above[at + 1], row[at]))
    return row[-1]


@given(st.lists(st.text("abc", min_size=1, max_size=12), max_size=30), st.sampled_from([0.5, 0.8, 0.9, 1]))
def test_duplicates_are_those_of_the_textbook_algorithm(lines, limit):
    kept = []
    for line in sorted(lines, key=len):
        if all(2 * common_subsequence(line, other) / (len(line) + len(other)) < limit for other in kept):
            kept.append(line)
    assert sorted(drop_near_duplicates(lines, limit)) == sorted(kept)


def test_duplicates_are_found_among_many_lines():
    lines = drop_near_duplicates([item.text for item in load_sample() if len(item.text) > 30], 0.9)
    assert len(lines) > 400
    assert drop_near_duplicates([f"{line.upper()} - ha" for line in lines] + lines, 0.9) == lines


def test_negatives_match_length_first_then_rare_words_and_serve_once():
    long = "my kettle is seeing someone else " * 3
    pool = [long, "the bus is late again today", "a kettle boils two litres", SEED.upper()]
    assert pick_negatives([SEED] * 4, pool) == [pool[2], pool[1], long]


def test_the_command_writes_what_read_examples_reads_back(tmp_path):
    odd = '=SUM(A1) said "no", \\ twice'
    page(tmp_path, f"<li>{SEED}<li>{OTHER}<li>The cafe's clock has resigned, Al", "pages/Jokes/1.html")
    page(tmp_path, f"<li>{OTHER}<li>{odd}", "pages/humour.htm")
    page(tmp_path, f"<li>{SEED}<li>Kettles are on sale", "pages/shop.html")
    (tmp_path / "pages/joke.html").write_bytes(b"\x1f\x8b")
    (tmp_path / "seeds.txt").write_text(SEED)
    (tmp_path / "news.txt").write_text("Kettle sales rose in May\nThe clock is slow\nHe said no twice\n")
    files = {"seeds": "seeds.txt", "negatives": "news.txt", "out": "public.jsonl"}
    options = [f"--{option}={tmp_path / name}" for option, name in files.items()]
    done = CliRunner().invoke(corpus, [str(tmp_path / "pages"), *options], catch_exceptions=False)
    examples = read_examples(tmp_path / "public.jsonl", ["not_funny", "funny"])
    assert [e.text for e in examples if e.label == "funny"] == [SEED, OTHER, odd]
    assert len(examples) == 6 and "Skipped" in done.stderr


@pytest.mark.filterwarnings("ignore:.*its encoding was guessed")
def test_the_named_encoding_serves_seeds_and_pages_that_are_not_unicode(tmp_path):
    lines = ["Děkuji za ten čaj", "Kotel zase teče ven", "Plot natřeme na jaře"]
    page(tmp_path, f"<li>{lines[0]}<li>{lines[1]}", "pages/joke1.html", "cp1250")
    page(tmp_path, f"<li>{lines[0]}<li>{lines[2]}", "pages/joke2.html")
    (tmp_path / "seeds.txt").write_text(lines[0], "cp1250")
    (tmp_path / "news.txt").write_text("Dnes\nZítra\nVčera\n", "cp1250")
    files = {"seeds": "seeds.txt", "negatives": "news.txt", "out": "public.jsonl"}
    options = [f"--{option}={tmp_path / name}" for option, name in files.items()]
    done = CliRunner().invoke(corpus, [str(tmp_path / "pages"), *options, "--encoding=cp1250"])
    assert [e.text for e in read_examples(tmp_path / "public.jsonl") if e.label == "funny"] == lines
    assert "Warning" not in done.stderr
