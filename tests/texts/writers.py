"""Each format as its program writes it, from (text, label) or (sender, text) pairs."""

import io
import json
import zipfile
from email.message import EmailMessage
from html import escape
from pathlib import Path

import pyarrow
import pyarrow.parquet
from hypothesis import settings

INPUTS = Path(__file__).parent / "inputs"  # model-written
seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def parquet(columns, metadata=None, **options):
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), out, **options)
    return out.getvalue()


def json_lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def android(messages, stamp="3/9/25, 8:01\u202fAM"):
    lines = [f"{stamp} - {sender}: {text}\n" for sender, text in messages]
    return f"{stamp} - Messages are private 🔒 here.\n" + "".join(lines)


def ios(messages, stamp="09.03.25, 08:01:02"):
    lines = [f"[{stamp}] {sender}: {text}\r\n" for sender, text in messages]
    return f"[{stamp}] Family 🏠: \u200eMessages are private.\r\n" + "".join(lines)


def telegram(messages):
    items = [{"type": "service", "date": "2025-03-09T08:00:00", "actor": "Sam", "text": "pinned 📌"}]
    for sender, text in messages:
        parts = [text[:1], {"type": "bold", "text": text[1:]}]
        items.append({"type": "message", "date": "2025-03-09T08:01:00", "from": sender, "text": parts})
    return json.dumps({"name": "Family", "type": "private_group", "messages": items})


def task(text, *labels, question="priority", cancelled=False):
    result = [{"from_name": question, "type": "choices", "value": {"choices": list(labels)}}]
    return {
        "id": 1,
        "data": {"review": text},
        "annotations": [{"was_cancelled": cancelled, "result": result}],
    }


LABELLED = {
    "doccano": lambda rows: json_lines({"text": text, "label": [label]} for text, label in rows),
    "doccano zip": lambda rows: zipped({"admin.jsonl": LABELLED["doccano"](rows)}),
    "prodigy": lambda rows: json_lines(
        {"text": text, "label": label, "answer": answer}
        for text, label in rows
        for answer in ("accept", "reject")
    ),
    "label studio": lambda rows: json.dumps([task(*row) for row in rows]),
    "fasttext": lambda rows: "".join(f"__label__{label} {text}\n" for text, label in rows),
    "unquoted tsv": lambda rows: "label\ttext\n" + "".join(f"{label}\t{text}\n" for text, label in rows),
    "parquet": lambda rows: parquet({"text": [row[0] for row in rows], "label": [row[1] for row in rows]}),
    "parquet lists": lambda rows: parquet({"text": [r[0] for r in rows], "label": [[r[1]] for r in rows]}),
}
CHATS = {
    "android": android,
    "ios": ios,
    "ios zip": lambda messages: zipped({"_chat.txt": ios(messages), "a.jpg": b"\xff", "sent.txt": "notes"}),
    "android zip": lambda messages: zipped({"Chat de WhatsApp con Sam.txt": android(messages), "a.csv": ""}),
    "telegram": telegram,
}


def message_of(text, label="", subtype="plain", charset="utf-8", cte="base64"):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "a@example.org", "b@example.org", "Héllo"
    message["X-Gmail-Labels"] = f"Inbox,Category Updates,{label}"
    message.set_content(text, subtype=subtype, charset=charset, cte=cte)
    return message


def mailbox_of(rows, **options):
    start = b"From 1@example.org Fri Mar 01 10:00:00 +0000 2024\n"
    return b"".join(start + message_of(*row, **options).as_bytes() + b"\n" for row in rows)


def ods(rows, of_rows="", of_cells=""):
    cell = f'<table:table-cell office:value-type="string"{of_cells}><text:p>{{}}</text:p></table:table-cell>'
    cells = ("".join(cell.format(escape(each)) for each in row) for row in rows)
    table = "".join(f"<table:table-row{of_rows}>{each}</table:table-row>" for each in cells)
    sheet = f'<office:spreadsheet><table:table table:name="A">{table}</table:table></office:spreadsheet>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest></manifest:manifest>",
            "content.xml": f"<office:document-content><office:body>{sheet}</office:body>"
            "</office:document-content>",
        }
    )
