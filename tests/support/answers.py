"""Projects for the tests of answers, with causes and findings that the test dictates."""

from tests.support.events import START, Stages, result, run_end
from whyred.events.finding import Verdict
from whyred.queries import answer

HOSTILE = (
    '<img src=x onerror="window.hit=1"></script></style>\x1b[2J\x1b]0;title\x07\u202e'
    "[red]`a`|*b*[c](javascript:d) @someone #12\n::error::e ##vso[f]"
)


def project_of(events, settings=None):
    return Stages(settings).send(events)


def ruled(events, settings=None):
    """A project in which each failure's cause is its message."""
    project = project_of(events, settings)
    project.judge.explain = lambda failure: Verdict(failure.message or "unknown", "It is so.")
    return project


def failure(cause, **fields):
    return result(**{"test": f"test_{cause}", "outcome": "fail", "message": cause} | fields)


def whole_run(*results, status="finished", **shared):
    """One passing test and these results, all with the `shared` fields, and the run's end."""
    events = [event | shared for event in (result(test="test_fine"), *results)]
    where = {key: events[0][key] for key in ("project", "run", "host", "time")}
    return [*events, run_end(**where, status=status, results=len(events))]


def ask(project, question, **parameters):
    return answer(project, question, {key: str(value) for key, value in parameters.items()})


def raise_finding(project, kind, clock=START, evidence=None, **subject):
    return project.findings.open(
        kind, subject, clock=clock, since=clock, summary="It is so.", evidence=evidence or {}
    )
