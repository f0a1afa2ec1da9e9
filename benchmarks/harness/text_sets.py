"""Six sets of labelled texts: three that Edgewit fetches, and three that come as files in the data folder.

Those three are `trec`, `sst2` and `issues`, each a folder with a train.csv and a test.csv. Their validation
split is a quarter of the training file.
"""

import csv
from functools import cache

from edgewit.simulation import load_dataset
from edgewit.simulation.data import Data, Split, from_splits
from edgewit.texts.datasets.downloads import data_folder
from edgewit.texts.datasets.splits import Splits, place_of
from edgewit.texts.text import Example, text_start

SETS = ("trec", "sst2", "issues", "oneliners", "tweeteval-emoji", "banking77")

NOTICE = """This message and any attachments are intended only for the person or organisation to whom they are
addressed, and may contain confidential or privileged material. If you are not the intended recipient, please
tell the sender at once, delete every copy, and do not read, forward, print or rely on it. Views expressed
here are those of the writer and need not reflect those of the company. Electronic mail can be intercepted,
delayed or altered on its way, so we accept no liability for errors, omissions or viruses, although we scan
all outgoing messages. We may monitor correspondence for training, security and compliance with the law.
Personal information is handled under our privacy policy, which is available from our registered office on
request. Nothing in this message forms a contract or an offer, unless a director confirms it in writing. Our
support desk is open from nine until five on working days, and is closed on public holidays. We aim to answer
within two days, but busy seasons can take longer. Please keep the reference number in the subject line when
you reply, and consider the environment before printing this page. Thank you for your patience and for
choosing our services.
"""
"""Model-written, and 200 words long."""


@cache
def load_set(name: str, split: Split, *, by_user: bool = False, notice: str = "") -> Data:
    """With `by_user`, the issues are dealt by repository. A `notice` goes before each text of a file."""
    if name not in SETS[:3]:
        return load_dataset(name, split)
    csv.field_size_limit(2**30)

    def read(part: str) -> list[Example]:
        with (data_folder() / name / f"{part}.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        texts = (row.get("text") or f"{row['title']}\n{row['body']}" for row in rows)
        return [
            Example(text_start(notice + text)[0], row["label"], row["user"] if by_user else None)
            for text, row in zip(texts, rows, strict=True)
        ]

    given = read("train")
    splits = Splits(tuple(sorted({example.label for example in given})), [], [], [])
    for example in given:
        is_set_aside = split == "validation" and place_of(example.text.removeprefix(notice)) < 0.25
        (splits.validation if is_set_aside else splits.train).append(example)
    splits.test.extend(read("test") if split == "test" else ())
    return from_splits(name, splits, split)
