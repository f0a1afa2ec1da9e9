"""Text cleaning, as a normaliser that a bundle keeps in its tokenizer file.

`tweet` follows section 3 of "A Federated Approach to Predicting Emojis in Hindi Tweets".
"""

from tokenizers import Regex, normalizers

from ..models.bundle import Cleaning

_NAME = r"[\p{L}\p{M}\p{N}_\x{200C}\x{200D}]+"
# The stand-ins are plain words, because a frozen encoder has no embedding for a new token.
_TWEET = (
    (r"[\x{FE0E}\x{FE0F}\x{20E3}\x{2139}]", " "),  # the parts of emojis that count as marks or letters
    (r"(?:https?://|www\.)\S+", " url "),
    (f"@{_NAME}", " user "),
    (f"#{_NAME}", " hashtag "),
    (r"[^\p{L}\p{M}\x{200C}\x{200D}]+", " "),
    (r"(?:\A| )[\p{M}\x{200C}\x{200D}]+", " "),  # marks and joiners stay only where they follow a letter
    (r"(?<![^ ])rt(?![^ ])", " "),
    (r" {2,}", " "),
)


def cleaning_steps(kind: Cleaning) -> list[normalizers.Normalizer]:
    """What runs before the model's own normaliser."""
    if kind == "none":
        return []
    replacements = [normalizers.Replace(Regex(pattern), text) for pattern, text in _TWEET]
    return [normalizers.NFC(), normalizers.Lowercase(), *replacements, normalizers.Strip()]
