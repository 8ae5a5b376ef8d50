"""A finding's evidence, which people check, and the words for its numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from whyred.events.finding import Json
from whyred.events.times import DAY, HOUR, MINUTE, format_time
from whyred.store.entities import Failure, RunPart, Test

LISTED = 10
_MESSAGES = 3
_MESSAGES_READ = 200
_MESSAGE_LENGTH = 300
# Error codes such as 0xC0000005 or 507011 stay: they have 8 hex digits at most, or are decimal.
_MASKS = [
    (re.compile(r"\b0x[0-9a-fA-F]{9,16}\b|(?<= at )0x[0-9a-fA-F]+\b"), "<address>"),
    (re.compile(r"\b[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b"), "<uuid>"),
    (
        re.compile(
            r"""(?<![\w/])(/private)?(/tmp|/var/tmp|/var/folders|/dev/shm)/[^\s'",:)]+"""
            r"""|\b[A-Za-z]:\\[^\s'"]*?\\(?i:te?mp)\\[^\s'",:)]+"""
        ),
        "<temporary path>",
    ),
    (re.compile(r"\b\d{1,3}(\.\d{1,3}){3}(:\d+)?\b"), "<address>"),
    (re.compile(r"\b\d{4}-\d\d-\d\d[T -]\d\d:\d\d:\d\d[.,\d]*Z?"), "<time>"),
    (re.compile(r"(?i)\b(pid|port)([ =:]+)\d+"), r"\1\2<number>"),
]


@lru_cache(maxsize=1024)
def masked(message: str) -> str:
    """One line, without what differs from one run to the next."""
    text = " ".join(message[: 4 * _MESSAGE_LENGTH].split())
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    return text[:_MESSAGE_LENGTH]


def about(failures: Sequence[Failure]) -> Json:
    """The evidence that every finding about failures has."""
    newest = sorted(failures, key=lambda failure: failure.time, reverse=True)
    parts = dict.fromkeys(failure.part for failure in newest)
    texts = Counter(masked(each.message) for each in newest[:_MESSAGES_READ] if each.message)
    return {
        "failures": len(failures),
        "run_count": len({part.run for part in parts}),
        "host_count": len({part.host for part in parts}),
        "runs": runs(parts),
        "messages": [{"message": text, "count": n} for text, n in texts.most_common(_MESSAGES)],
    }


def runs(newest_first: Iterable[RunPart]) -> list[Json]:
    listed: list[Json] = []
    for part in newest_first:
        entry = {"run": part.run.name, "host": part.host.name, "time": format_time(part.last_time)}
        listed.append(entry | {"url": part.url} if part.url else entry)
        if len(listed) == LISTED:
            break
    return listed


def about_tests(failures: Sequence[Failure]) -> Json:
    """How many tests failed, and those that failed most."""
    counts = Counter(failure.test for failure in failures)
    worst = [test.subject | {"failures": n} for test, n in counts.most_common(LISTED)]
    return {"test_count": len(counts), "tests": worst}


def label(test: Test) -> str:
    return f"{test.name} [{test.variant}]" if test.variant else test.name


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def percent(share: float) -> str:
    if share >= 0.0995 or not share:
        return f"{share:.0%}"
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def span(seconds: float) -> str:
    if seconds < 2 * HOUR:
        return count(max(1, round(seconds / MINUTE)), "minute")
    return (
        count(round(seconds / HOUR), "hour") if seconds < 2 * DAY else f"{seconds / DAY:.0f} days"
    )


def some_tests(facts: Json) -> str:
    """The test's name if there is one, else their number. `facts` is from `about_tests`."""
    return (
        str(facts["tests"][0]["test"])
        if facts["test_count"] == 1
        else count(facts["test_count"], "test")
    )
