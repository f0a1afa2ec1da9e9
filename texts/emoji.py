"""The task of "A Federated Approach to Predicting Emojis in Hindi Tweets": a message's emojis label it.

The groups come from Unicode's emoji-test.txt, kept unchanged beside this file under
https://www.unicode.org/license.txt. Shipping it makes every install of a release label alike.
"""

import re
from functools import cache
from pathlib import Path

from .text import Example

EMOJI_LABELS = (
    "smileys_emotion",
    "people_body",
    "animals_nature",
    "food_drink",
    "travel_places",
    "activities",
    "objects",
    "symbols",
    "flags",
    "unknown",
)
"""Unicode's nine groups. `unknown` takes a lone skin tone or flag letter, and emojis newer than the table."""

# Unicode has moved these to the animals, but devices hold them under their earlier group.
_AS_STORED = dict.fromkeys("🦀🦐🦑🦞🦪", "food_drink")
_EYE_IN_BUBBLE = "\U0001f441\u200d\U0001f5e8"  # the one sequence outside its first code point's group

_FLAG_LETTER = "[\U0001f1e6-\U0001f1ff]"
_LATER = "\U0001f6d8-\U0001f6df\U0001f90c-\U0001f9ff\U0001fa70-\U0001faff"  # where Unicode adds emojis
_SKIN = "\U0001f3fb-\U0001f3ff"


def label_by_emoji(message: str) -> list[Example]:
    """The text without its emojis, once for each of them. Empty if the message lacks either."""
    text = " ".join(_pattern().sub(" ", message).replace("\ufe0f", "").split())
    if not text.strip(" \u200b\u200c\u200d\ufeff"):
        return []
    return [Example(text, _group(emoji)) for emoji in _pattern().finditer(message)]


def emoji_characters() -> list[str]:
    """The first character of each emoji, in the order that a bundle's vocabulary has them."""
    groups = _groups()
    return sorted(groups, key=lambda character: (EMOJI_LABELS.index(groups[character]), character))


@cache
def _groups() -> dict[str, str]:
    """The group of each emoji that is one code point."""
    table = Path(__file__).with_name("emoji-test.txt").read_text(encoding="utf-8")
    groups = {}
    for section in table.split("\n# group: ")[1:]:
        group = section.partition("\n")[0].strip().lower().replace(" & ", "_")
        if group in EMOJI_LABELS:
            points = re.findall(r"^([0-9A-F]+) +;", section, re.MULTILINE)
            groups |= {chr(int(point, 16)): group for point in points}
    return groups | _AS_STORED


@cache
def _pattern() -> re.Pattern[str]:
    """One grapheme cluster that is an emoji, after the grammar of Unicode Technical Standard 51."""
    # The look-ahead spares other scripts a slow search through some 1,400 code points.
    base = f"(?=[\u00a9\u00ae\u2000-\U0001ffff])[{''.join(sorted(_groups()))}{_LATER}{_SKIN}]"
    picture = f"{base}[\ufe0e\ufe0f{_SKIN}\U000e0020-\U000e007f]*"
    return re.compile(
        f"(?:(?P<flags>{_FLAG_LETTER}{{2}})|(?P<symbols>[0-9#*]\ufe0f?\u20e3)|{_FLAG_LETTER}"
        f"|{picture}(?:\u200d{picture})*)[\ufe0f\u200d]*"
    )


def _group(emoji: re.Match[str]) -> str:
    if emoji[0].replace("\ufe0f", "") == _EYE_IN_BUBBLE:
        return "smileys_emotion"
    return emoji.lastgroup or _groups().get(emoji[0][0], "unknown")
