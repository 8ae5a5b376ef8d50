"""Projects for the tests of answers, with findings that the test dictates."""

from collections import Counter

import msgspec

from tests.support.events import START, Stages, result, run_end
from whyred.queries import answer

HOSTILE = (
    '<img src=x onerror="window.hit=1"></script></style>\x1b[2J\x1b]0;title\x07\u202e'
    "[red]`a`|*b*[c](javascript:d) @someone #12\n::error::e ##vso[f]"
)


def project_of(events, settings=None):
    return Stages(settings).send(events)


def whole_run(*results, status="finished", **shared):
    """One passing test and these results, all with the `shared` fields, and the run's end."""
    events = [event | shared for event in (result(test="test_fine"), *results)]
    where = {key: events[0][key] for key in ("project", "run", "time")}
    hosts = Counter(event["host"] for event in events)
    ends = [run_end(**where, host=host, status=status, results=n) for host, n in hosts.items()]
    return [*events, *ends]


def ask(project, question, **parameters):
    texts = {key: str(value) for key, value in parameters.items()}
    return msgspec.to_builtins(answer(project, question, texts))


def raise_finding(project, kind, clock=START, evidence=None, **subject):
    return project.findings.open(
        kind, subject, clock=clock, since=clock, summary="It is so.", evidence=evidence or {}
    )
