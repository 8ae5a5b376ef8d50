"""A document as text, in colour and wrapped where it goes to a terminal."""

import re

from rich.console import Console
from rich.text import Text

from whyred.events.limits import shorten
from whyred.events.text import printable
from whyred.printing.document import Document, Item

_STYLES = {"good": "bold green", "bad": "bold red", "doubtful": "bold yellow"}
_LONGEST_MESSAGE = 300
_NARROWEST = 20
# What CI systems take for a command in a job's log: `::name` at a line's start, `##name[` anywhere.
_LOG_COMMAND = re.compile(r"^\s*:(?=:)|#(?=#\w*\[)")


def print_text(document: Document) -> None:
    console = Console(highlight=False, soft_wrap=True)
    _say(console, 0, (document.title, _STYLES[document.tone]))
    for line in document.lines:
        _say(console, 0, (line, ""))
    for section in document.sections:
        if section.total:
            console.print()
            _say(console, 0, (section.title, "bold underline"), (f" ({section.total:,})", ""))
        for item in section.items:
            _print_item(console, item)
        if section.left_out:
            _say(console, 2, (f"and {section.left_out:,} more", "dim"))
    if document.closing or document.link:
        console.print()
    for line in document.closing:
        _say(console, 0, (line, ""))
    if document.link:
        console.print(Text(printable(document.link), "dim"))


def _print_item(console: Console, item: Item) -> None:
    _say(console, 2, (item.name, "bold"), (f"  {item.note}", "cyan"))
    for detail in item.details:
        _say(console, 4, (detail, ""))
    if item.message:
        _say(console, 4, (f"> {shorten(item.message, _LONGEST_MESSAGE)}", "dim"))


def _say(console: Console, indent: int, *spans: tuple[str, str]) -> None:
    text = Text.assemble(*((_inert(words, console.encoding), style) for words, style in spans))
    width = max(console.width - indent, _NARROWEST)
    for line in text.wrap(console, width) if console.is_terminal else [text]:
        line.rstrip()
        console.print(Text(" " * indent) + line)


def _inert(text: str, encoding: str) -> str:
    shown = _LOG_COMMAND.sub(r"\g<0> ", printable(text))
    return shown.encode(encoding, "backslashreplace").decode(encoding)
