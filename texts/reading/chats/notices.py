"""What WhatsApp itself writes under a sender's name: attachments, polls, calls and deletions.

Most have one shape in every language. Android's few bare sentences must be known by their words.
"""

import re

_OWN_WORDS = "\u200e"  # iOS puts this mark before them
_WORDS = r"[^\d<>()\n\u2190-\u2bff\U0001f000-\U0001ffff]{2,60}"
_FILE = (
    r"[^\n]{1,255}\.(?:jpe?g|png|gif|webp|was|heic|mp[34]|m4a|mov|3gp|opus|ogg|aac|amr|wav"
    r"|pdf|vcf|txt|csv|zip|apk|epub|docx?|xlsx?|pptx?)"
)
_ATTACHED = rf"\s?[(（]{_WORDS}[)）]"
_ATTACHMENT = re.compile(  # any caption follows on the next lines
    rf"\A[\u200e\u200f]*(?:<{_WORDS}>|<{_WORDS}:\s?{_FILE}\s?>|{_FILE}{_ATTACHED}(?:\n{_FILE}$)?"
    # A file of any other type is known by its name's repeat, by the app's own naming, or in English.
    rf"|([^\n]{{1,255}}\.\w{{1,8}}){_ATTACHED}\n\1|[A-Z]{{3}}-\d{{8}}-WA\d+[.\w]*{_ATTACHED}"
    r"|[^\n]{1,255}\s\(file attached\)"
    r"|[^\n]{0,200}:\shttps://(?:maps\.google\.com/\?q=|foursquare\.com/v/)\S+)[^\S\n]*$",
    re.IGNORECASE | re.MULTILINE,
)
_BEFORE_CAPTION = re.compile(r"\A<[A-Za-z ]{1,30} omitted>")
_DOCUMENT = re.compile(rf"{_FILE}[\s•]*", re.IGNORECASE)
_EDITED = re.compile(
    r"<(?=[^<>]*\s|[^<>]*[編编수])[^<>\n]{0,40}"
    r"(?:edit|édit|modifi|bearbeitet|bewerkt|redig|düzenlen|измен|змінен|edytow|upraven|تعديل|נערכה|बदलाव|एडिट"
    r"|編集|编辑|編輯|수정)[^<>\n]{0,30}>\s*\Z",
    re.IGNORECASE,
)
_POLL = re.compile(
    r"[^\W\d]+\s?:[^\S\n]*\n.+(?:\n\u200e?[^\W\d]+\s?:\s.*\(\u200e?\d+\s[^()\n]+\)[^\S\n]*){2,}"
)
_MENTION = re.compile("@\u2068[^\u2068\u2069\n]*\u2069|(?<!\\S)@\\d{8,15}(?!\\d)")  # or a phone number
_MARKS = re.compile("[\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_SENTENCES = re.compile(
    r"null|(?:image|video|audio|sticker|gif|document|contact card) omitted"
    r"|missed (?:group )?(?:voice|video) call"
    r"|live location shared|waiting for this message(?:\. this may take a while)?"
    r"|messages and calls are end-to-end encrypted\..*"
    r"|this message was deleted(?: by admin.*)?|you deleted this message(?: as admin)?"
    r"|diese nachricht wurde gelöscht|du hast diese nachricht gelöscht"
    r"|se eliminó este mensaje|este mensaje fue eliminado|eliminaste este mensaje"
    r"|ce message a été supprimé|vous avez supprimé ce message"
    r"|mensagem apagada|(?:esta|essa) mensagem foi apagada|você apagou (?:esta|essa) mensagem"
    r"|questo messaggio è stato eliminato|hai eliminato questo messaggio"
    r"|dit bericht is verwijderd|(?:je hebt|u hebt) dit bericht verwijderd",
    re.IGNORECASE,
)


def written_part(body: str, marked: bool) -> str:
    """What the person wrote, which may be nothing. iOS has `marked` a line that holds an attachment."""
    body = body.strip()
    if _POLL.fullmatch(body):
        return ""
    if attachment := _ATTACHMENT.match(body) or _BEFORE_CAPTION.match(body):
        body = body[attachment.end() :]
    elif body.startswith(_OWN_WORDS) or (marked and body.startswith("\u200f")):
        return ""
    elif _OWN_WORDS in body and (marked or f"{_OWN_WORDS}<" in body):
        body = _without_ending(body, marked)
    if "<" in body[-100:]:
        body = body[:-100] + _EDITED.sub("", body[-100:])
    body = _MARKS.sub("", _MENTION.sub("", body)).strip()
    return "" if _SENTENCES.fullmatch(body.replace("\xa0", " ").removesuffix(".")) else body


def _without_ending(body: str, marked: bool) -> str:
    """On iOS a caption, or a document's name and length, comes before the app's words."""
    if _DOCUMENT.fullmatch(body.partition(_OWN_WORDS)[0]):
        return ""
    body, _, last = body.rpartition(_OWN_WORDS)
    if marked and _EDITED.fullmatch(last) and _OWN_WORDS in body:  # the attachment's words come before it
        body = body.rpartition(_OWN_WORDS)[0]
    return body.partition(f"{_OWN_WORDS}<")[0]
