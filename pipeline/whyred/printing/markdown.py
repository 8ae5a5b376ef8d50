"""A document as Markdown, for a job summary or a comment on a pull request."""

import re
from dataclasses import replace
from itertools import accumulate
from urllib.parse import quote

from whyred.events.limits import shorten
from whyred.events.text import printable
from whyred.printing.document import Document, Item

# GitHub refuses a comment of more than 65,536 characters.
_LONGEST_DOCUMENT = 60_000
_LONGEST_TEXT = 400
_LONGEST_LINK = 1000
_MARKS = {"good": "✅", "bad": "❌", "doubtful": "🔁"}
# Markup, and what would begin a list, a quick action, an emoji or an automatic link.
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#]|^[-+=/:]|:(?=\S)|(?<=www)\.", re.I)
_LIST_NUMBER = re.compile(r"^\d+(?=[.)])")
# These would notify a person, mark an issue or become a link, escaped or not.
_REFERENCE = re.compile(r'[@#!%](?=\\?[\w"])|\bGH-(?=\d)|:(?=//)|\[(?=\\\[)', re.I)
_WORD_JOINER = "&#8288;"
# A title takes no escapes, yet forges find references, addresses and emoji in it.
_FOUND_IN_TITLES = re.compile(
    r"[@#!%~&$^](?=\S)|\bGH-(?=\d)|:(?=//)|(?<!\w):(?=[\w+-]+:)|www(?=\.)|<(?=\S)|\](?=\()", re.I
)
_FOUR_BYTES = re.compile("[\U00010000-\U0010ffff]")


def to_markdown(document: Document) -> str:
    head = [f"### {_MARKS[document.tone]} {_prose(document.title)}"]
    head += map(_prose, document.lines)
    tail = list(map(_prose, document.closing))
    if document.link:
        tail.append(_linked("See the evidence in whyred", document.link))

    sections = [section for section in document.sections if section.total]
    room = (_LONGEST_DOCUMENT - sum(map(len, head + tail))) // max(len(sections), 1)
    body = []
    for section in sections:
        fitted = replace(section, items=_fitting(section.items, room))
        entries = list(map(_entry, fitted.items))
        if fitted.left_out:
            entries.append(f"- and {fitted.left_out:,} more")
        body += [f"#### {_prose(section.title)} ({section.total:,})", "\n".join(entries)]
    return "\n\n".join(head + body + tail) + "\n"


def plain_text(text: str, limit: int) -> str:
    """Return one inert line, for a title or a status. GitHub refuses an emoji in a status."""
    text = _FOUR_BYTES.sub("?", printable(shorten(text, limit))).replace("`", "'")
    return shorten(_FOUND_IN_TITLES.sub("\\g<0>\u2060", " ".join(text.split())), limit)


def without_markup_escapes(text: str) -> str:
    return re.sub(rf"\\(?=[^\w\s]|_)|{_WORD_JOINER}|\u2060", "", text)


def _fitting(items: list[Item], room: int) -> list[Item]:
    lengths = accumulate(len(_entry(item)) for item in items)
    return [item for item, length in zip(items, lengths, strict=True) if length <= room]


def _entry(item: Item) -> str:
    lines = [f"{_linked(_code(item.name), item.link)} {_prose(item.note)}"]
    lines += map(_prose, item.details)
    if item.message:
        lines.append(_code(item.message))
    return "- " + "  \n  ".join(lines)


def _linked(markdown: str, link: str) -> str:
    if not link or len(link) > _LONGEST_LINK:
        return markdown
    return f"[{markdown}]({quote(link, safe=':/?&=%+[]')})"


def _code(text: str) -> str:
    text = printable(shorten(text, _LONGEST_TEXT))
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence, gap = "`" * (longest_run + 1), " " if longest_run else ""
    return f"{fence}{gap}{text}{gap}{fence}"


def _prose(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(shorten(text, _LONGEST_TEXT)).strip())
    escaped = _LIST_NUMBER.sub(r"\g<0>\\", escaped)
    return _REFERENCE.sub(rf"\g<0>{_WORD_JOINER}", escaped)
