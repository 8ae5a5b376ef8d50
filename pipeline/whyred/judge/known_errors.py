"""Looking an error up in the table of known errors, which gives priors and never a verdict."""

import re
import tomllib
from functools import cache
from importlib.resources import files

import msgspec

from whyred.events.signature import ErrorLine
from whyred.settings.judge import KnownError

_ASSERTION = re.compile(r"assert|\bexpect|comparison ?failure|did not (?:raise|match)", re.I)
_QUOTED = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|<[^<>]*>""")
_EXPECTATION = re.compile(r"\b(?:expect|want(?!ed exception)|should)", re.I)


@cache
def shipped_errors() -> tuple[KnownError, ...]:
    table = tomllib.loads((files(__package__) / "known_errors.toml").read_text("utf-8"))
    return msgspec.convert(table["known_errors"], tuple[KnownError, ...])


@cache
def _in_lower_case(*, of_peer: bool) -> list[tuple[re.Pattern[str], KnownError]]:
    """Return the shipped patterns for lower-case text, which is four times as quick to search."""

    def lowered(found: re.Match[str]) -> str:
        return found[0] if found[0].startswith("\\") else found[0].lower()

    entries = (each for each in shipped_errors() if (each.suggests == "peer") == of_peer)
    return [(re.compile(re.sub(r"\\.|[A-Z]", lowered, each.match)), each) for each in entries]


class KnownErrors:
    """Those `taught` by signature, the settings' entries, and the shipped ones. The first wins.

    `match_peer` reads the entries that suggest a peer, and `match` all others.
    """

    def __init__(
        self, own: tuple[KnownError, ...], taught: dict[str, KnownError] | None = None
    ) -> None:
        self._taught = taught or {}
        self._own = [(re.compile(entry.match, re.IGNORECASE), entry) for entry in own]
        # It is made anew with each day's expiry, so it holds no more errors than the store does.
        self.match = cache(self._match)
        self.match_peer = cache(self._match_peer)

    def _match(self, error: ErrorLine) -> KnownError | None:
        """Return the entry for the error's line, or else for a machine's fault on another line."""
        if not error.has_message:
            return None
        if entry := self._taught.get(error.signature) or self._match_line(error.text):
            return entry
        others = filter(None, map(self._match_line, error.others))
        return next((each for each in others if each.suggests_machine), None)

    def _match_peer(self, error: ErrorLine) -> KnownError | None:
        return self._match_line(error.text, of_peer=True) if error.has_message else None

    def _match_line(self, line: str, *, of_peer: bool = False) -> KnownError | None:
        if own := next((entry for pattern, entry in self._own if pattern.search(line)), None):
            return own if (own.suggests == "peer") == of_peer else None
        only_code = False
        if _ASSERTION.search(line):
            # A test may check how an error is handled, and so quote one that never happened.
            line, only_code = _QUOTED.sub("", line), bool(_EXPECTATION.search(line))
        line = line.lower()
        for pattern, entry in _in_lower_case(of_peer=of_peer):
            if (entry.suggests == "code" or not only_code) and pattern.search(line):
                return entry
        return None
