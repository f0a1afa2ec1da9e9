"""Small steps on a coordinator's folder."""

import csv
import json
import re
import shutil


def copy_run(run, folder):
    shutil.copytree(run.folder, folder)
    return run._replace(folder=folder)


def edit_config(run, **settings):
    """Change settings in config.toml as an operator would: in place, taking away any # sign."""
    path = run.folder / "config.toml"
    text = path.read_text(encoding="utf-8")
    if "text_privacy" in settings and "text_privacy" not in text:  # no release's file has it
        text += "# text_privacy = 6\n"
    for name, value in settings.items():
        text, lines = re.subn(rf"(?m)^(# )?{name} = .*$", f"{name} = {json.dumps(value)}", text)
        assert lines == 1, f"config.toml has {lines} lines for {name}"
    path.write_text(text, encoding="utf-8")


def heads_by_round(coordinator):
    return [closed["head"] for closed in coordinator.get("rounds")]


def stored_rounds(code, folder):
    """Each round's head, and when it started and how long it took, without serving the folder."""
    table = code.edgewit("coordinator", "csv", folder, "rounds").removeprefix("\ufeff")
    return list(csv.DictReader(table.splitlines()))


def cut_to(value, like):
    """`value` without the keys that `like` lacks, at any depth, since later releases may add some."""
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: cut_to(value[key], like[key]) for key in like if key in value}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        return [cut_to(item, model) for item, model in zip(value, like, strict=True)]
    return value


def shared_scores(code, home, texts):
    """A device's probabilities of "funny" from the shared head alone, if it has no examples."""
    return [each["scores"]["funny"] for each in code.json("device", "predict", *texts, "--home", home)]
