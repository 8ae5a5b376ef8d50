"""From bytes to text. docs/formats.md gives the order in which an encoding is chosen."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from xml.parsers import expat

from whyred.events.errors import WhyredError
from whyred.readers.compression import peek
from whyred.readers.problems import Problem, Severity, UnreadableError

_UTF8, _WESTERN = "utf-8", "cp1252"
_CODE_PAGES = [_WESTERN, "gb18030", "cp932", "cp949", "cp950", "cp1251"]
_SAMPLE_BYTES = 2**16
_DECLARATION_BYTES = 256
_HIGH_BYTES = bytes(range(0x80, 0x100))
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
# Western words seldom have three accented letters in a row. Other scripts have little else.
_RUN = re.compile(rb"[\x80-\xff]{3,}")
# With fewer different bytes in such runs, charset-normalizer misreads Windows-1252.
_ENOUGH_TO_DETECT = 8
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")
_ADVICE = "give --encoding if that is wrong"


def parse_encoding(name: str) -> str:
    """Python's name for a text encoding. Raises WhyredError if there is none."""
    try:
        return _codec_name(name)
    except (LookupError, ValueError):
        raise WhyredError(
            f"{name[:60]!r} is not a text encoding such as utf-8, gbk or windows-1252"
        ) from None


def _codec_name(name: str) -> str:
    """Raises LookupError for an unknown name, and ValueError for a codec that cannot read files."""
    found = codecs.lookup(name).name
    if found in ("idna", "punycode", "undefined", "unicode-escape", "raw-unicode-escape"):
        raise ValueError(found)
    b"text".decode(found, "replace")  # Refuses the likes of base64.
    # These three need or drop a byte-order mark, and a file that has one is read by it.
    return {"utf-16": "utf-16-le", "utf-32": "utf-32-le", "utf-8-sig": _UTF8}.get(found, found)


def unicode_encoding(start: bytes) -> str:
    """The encoding that a byte-order mark or the zeros of UTF-16 or UTF-32 show, else `utf-8`."""
    # A log that was emptied while it was open starts with zeros.
    return _UTF8 if start.startswith(b"\0\0\0\0") else json.detect_encoding(start)


class TextDecoder:
    """Decodes one file, and adds to `problems` whenever it has to guess or to replace."""

    def __init__(self, name: str, encoding: str | None, *, live: bool = False) -> None:
        self.problems: list[Problem] = []
        self._name = name
        self._given = encoding
        self._live = live
        self._encoding = _UTF8
        self._decoder = codecs.getincrementaldecoder(_UTF8)()
        # Whether the encoding is still open, as it is until the first byte that is not ASCII.
        self._open = False
        self._offset = 0

    def decode(
        self, chunks: Iterator[bytes], was_cut: Callable[[], bool]
    ) -> Iterator[tuple[str, bytes]]:
        """Yield each chunk's text, with LF for every line end, and the bytes to fingerprint.

        Those are the text as UTF-8 where the file itself shows its encoding, and else the bytes
        as stored, so that neither a guess nor `--encoding` changes the name of a run.

        Half a character at the end is dropped if `was_cut` returns true.
        """
        start = peek(chunks, 4 if self._live else _DECLARATION_BYTES)
        shows_encoding = self._choose_by_start(start)
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        if start.startswith(codecs.BOM_UTF8):
            self._offset = len(codecs.BOM_UTF8)
        for chunk in chain([start[self._offset :]], chunks):
            if self._open and not chunk.isascii():
                if not self._live:
                    chunk += peek(chunks, _SAMPLE_BYTES)
                self._choose_by_content(chunk)
            text = self._text(chunk)
            content = text.encode(errors="replace") if shows_encoding else chunk
            # A last CR waits to see if LF follows, but not once a live writer has gone quiet.
            yield newlines.decode(text, final=not chunk), content
        if text := newlines.decode(self._text(b"", final=not was_cut()), final=True):
            yield text, b""

    def _choose_by_start(self, start: bytes) -> bool:
        """Return whether the start shows an encoding other than UTF-8."""
        shown = unicode_encoding(start)
        if shown in ("utf-8-sig", "utf-16", "utf-32"):
            self._given = None
            self._use(shown.removesuffix("-sig"))
            return shown != "utf-8-sig"
        if shown == _UTF8:
            self._open = not self._given
            shown = self._declared_encoding(start)
        self._use(self._given or shown)
        return shown != _UTF8

    def _declared_encoding(self, start: bytes) -> str:
        """What an XML declaration names, if the declaration can be written in it. Else `utf-8`."""
        declaration = b"".join(start.lstrip()[:_DECLARATION_BYTES].partition(b">")[:2])
        names: list[str | None] = []
        parser = expat.ParserCreate(_UTF8)
        parser.XmlDeclHandler = lambda _version, name, _standalone: names.append(name)
        with suppress(expat.ExpatError):
            parser.Parse(declaration)
        if not names or not names[0]:
            return _UTF8
        try:
            encoding = _codec_name(names[0])
        except (LookupError, ValueError) as error:
            if not self._given:
                unknown = isinstance(error, LookupError)
                fault = "is not known" if unknown else "is not an encoding of files"
                message = f"the XML declares the encoding {names[0]!r}, which {fault}"
                self._say(f"{message}: give --encoding", "warning" if unknown else "error")
            return _UTF8
        # .NET declares UTF-16 in files that it then saves as UTF-8.
        return encoding if declaration.decode(encoding, "replace").startswith("<?xml") else _UTF8

    def _choose_by_content(self, chunk: bytes) -> None:
        """Judge by the bytes from the first that is not ASCII, wherever in the file that lies."""
        self._open = False
        first = _NOT_ASCII.search(chunk)
        assert first
        sample = chunk[first.start() : first.start() + _SAMPLE_BYTES]
        if len(sample) == _SAMPLE_BYTES:
            sample = sample.rstrip(_HIGH_BYTES) or sample  # it may end within a character
        text = codecs.getincrementaldecoder(_UTF8)("surrogateescape").decode(sample)
        stray = sum(map(len, _STRAY_BYTES.findall(text)))
        well_formed = len(text) - len(text.encode("ascii", "ignore")) - stray
        if self._encoding != _UTF8:
            if well_formed and not stray:
                declared = self._encoding
                self._use(_UTF8)
                self._say(f"the XML declares {declared}, but is UTF-8 and is read so: {_ADVICE}")
        elif stray > well_formed and (detected := _detect(sample)) != _WESTERN:
            self._use(detected)
            self._say(f"it is not UTF-8, and is read as {detected}: {_ADVICE}")

    def _use(self, encoding: str) -> None:
        self._encoding = encoding
        self._decoder = codecs.getincrementaldecoder(encoding)()

    def _text(self, chunk: bytes, *, final: bool = False) -> str:
        try:
            return self._lenient_text(chunk, final)
        except (UnicodeError, RuntimeError) as error:
            # Python's ISO-2022 codecs give up on some escapes, even when told to replace.
            raise UnreadableError(
                f"it is not {self._encoding} ({error}): give --encoding"
            ) from None

    def _lenient_text(self, chunk: bytes, final: bool) -> str:
        # A log holds the output of many programs, so UTF-8 and Windows-1252 may be mixed in it.
        may_be_mixed = self._encoding == _UTF8 and not self._given
        state = self._decoder.getstate()
        self._offset += len(chunk)
        try:
            text = self._decoder.decode(chunk, final)
        except UnicodeDecodeError as error:
            first = self._offset - len(error.object) + error.start
            self._decoder.setstate(state)
            self._decoder.errors = "surrogateescape" if may_be_mixed else "replace"
            text = self._decoder.decode(chunk, final)
            fate = "read as windows-1252" if may_be_mixed else "replaced"
            faulty = f"bytes that are not {self._encoding}, the first at offset {first},"
            self._say(f"{faulty} are {fate}: {_ADVICE}")
        if self._decoder.errors == "surrogateescape":
            return _STRAY_BYTES.sub(_as_western, text)
        return text

    def _say(self, message: str, severity: Severity = "warning") -> None:
        self.problems.append(Problem(self._name, message, severity))


def _as_western(stray: re.Match[str]) -> str:
    return stray[0].encode(errors="surrogateescape").decode(_WESTERN, "replace")


def _detect(sample: bytes) -> str:
    """Return the sample's code page, or Windows-1252 if it tells too little."""
    if len(set(b"".join(_RUN.findall(sample)))) < _ENOUGH_TO_DETECT:
        return _WESTERN
    from charset_normalizer import from_bytes

    lines = b"\n".join(line for line in sample.splitlines() if not line.isascii())
    best = from_bytes(lines, cp_isolation=_CODE_PAGES).best()
    return best.encoding if best else _WESTERN
