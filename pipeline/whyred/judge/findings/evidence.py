"""A finding's evidence, which people check, and the words for its numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence

from whyred.events.finding import Finding, Json
from whyred.events.text import some_platforms
from whyred.events.times import DAY, HOUR, MINUTE, format_time
from whyred.store.entities import Failure, RunPart, Test

LISTED = 10
_MESSAGES = 3
_MESSAGES_READ = 200


def about(failures: Sequence[Failure]) -> Json:
    """The evidence that every finding about failures has."""
    newest = sorted(failures, key=lambda failure: failure.time, reverse=True)
    parts: dict[RunPart, Failure] = {}
    for failure in newest:
        parts.setdefault(failure.part, failure)
    errors = [failure.error for failure in newest[:_MESSAGES_READ]]
    errors = [error for error in errors if error.has_message] or errors[:1]
    examples = {error.signature: error for error in reversed(errors)}
    commonest = Counter(error.signature for error in errors).most_common(_MESSAGES)
    return {
        "error": examples[commonest[0][0]].text if commonest else None,
        "failures": len(failures),
        "run_count": len({part.run for part in parts}),
        "host_count": len({part.host for part in parts}),
        "runs": [
            run | _cards(last) for run, last in zip(runs(parts), parts.values(), strict=False)
        ],
        "messages": [
            {"message": examples[signature].text, "count": times}
            for signature, times in commonest
            if examples[signature].has_message
        ],
    }


def _cards(failure: Failure) -> Json:
    devices = failure.slot.devices
    return {"devices": list(devices)} if 0 < len(devices) <= LISTED else {}


def signatures(failures: Sequence[Failure]) -> list[str]:
    """Return the signatures that a finding excuses: the commonest among its newest failures."""
    counts = Counter(failure.error.signature for failure in failures[-_MESSAGES_READ:])
    return [signature for signature, _ in counts.most_common(LISTED)]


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


def platforms_of(finding: Finding) -> list[str]:
    """Return the platforms that a finding keeps to, or nothing if it is about all."""
    platform = finding.subject.get("platform")
    return [platform] if platform else finding.evidence.get("platforms") or []


def describe_machine(subject: dict[str, str]) -> str:
    if "device" in subject:
        return f"Card {subject['device']} of {subject['host']}"
    return f"Host {subject['host']}"


def describe_streak(
    failed: int, passes: int, branch: str, platforms: list[str] | None = None
) -> str:
    tally, only = f"failed {failed:,} of {failed + passes:,} times", some_platforms(platforms or [])
    if branch and only:
        return f"{tally} on {branch} ({only} only)"
    return f"{tally} on {branch or only}" if branch or only else tally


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
