"""The task of "A Federated Approach to Predicting Emojis in Hindi Tweets": a message's emojis label it."""

import re

from .emoji_groups import GROUPS
from .reading.examples import Example

EMOJI_LABELS = (*GROUPS, "unknown")
"""Unicode's nine groups. `unknown` takes a lone skin tone or flag letter, and emojis newer than the table."""

_GROUP_OF = {
    chr(point): group
    for group, spans in GROUPS.items()
    for ends in (span.split("-") for span in spans.split())
    for point in range(int(ends[0], 16), int(ends[-1], 16) + 1)
}
EMOJI_CHARACTERS = tuple(_GROUP_OF)
"""The first character of each emoji."""

_EYE_IN_BUBBLE = "\U0001f441\u200d\U0001f5e8"  # the one sequence outside its first code point's group

_FLAG_LETTER = "[\U0001f1e6-\U0001f1ff]"
_LATER = "\U0001f6d8-\U0001f6df\U0001f90c-\U0001f9ff\U0001fa70-\U0001faff"  # where Unicode adds emojis
_SKIN = "\U0001f3fb-\U0001f3ff"
# The look-ahead spares other scripts a slow search through some 1,400 code points.
_BASE = f"(?=[\u00a9\u00ae\u2000-\U0001ffff])[{''.join(_GROUP_OF)}{_LATER}{_SKIN}]"
_PICTURE = f"{_BASE}[\ufe0e\ufe0f{_SKIN}\U000e0020-\U000e007f]*"
# One grapheme cluster that is an emoji, after the grammar of Unicode Technical Standard 51.
_EMOJI = re.compile(
    f"(?:(?P<flags>{_FLAG_LETTER}{{2}})|(?P<symbols>[0-9#*]\ufe0f?\u20e3)|{_FLAG_LETTER}"
    f"|{_PICTURE}(?:\u200d{_PICTURE})*)[\ufe0f\u200d]*"
)


def label_by_emoji(message: str) -> list[Example]:
    """The text without its emojis, once for each of them. Empty if the message lacks either."""
    text = " ".join(_EMOJI.sub(" ", message).replace("\ufe0f", "").split())
    if not text.strip(" \u200b\u200c\u200d\ufeff"):
        return []
    return [Example(text, _group(emoji)) for emoji in _EMOJI.finditer(message)]


def _group(emoji: re.Match[str]) -> str:
    if emoji[0].replace("\ufe0f", "") == _EYE_IN_BUBBLE:
        return "smileys_emotion"
    return emoji.lastgroup or _GROUP_OF.get(emoji[0][0], "unknown")
