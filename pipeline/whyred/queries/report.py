"""What `whyred report --json` prints."""

from collections import Counter

from whyred.events.finding import Json
from whyred.stages.replay import Judged, Replay


def describe_replay(replay: Replay, rejected: int) -> Json:
    totals = [project.totals for project in replay.projects.values()]
    outcomes: Counter[str] = Counter()
    for each in totals:
        outcomes.update(each.outcomes)
    several = len(replay.projects) > 1
    return {
        "results": sum(each.results for each in totals),
        "duplicates": sum(each.duplicates for each in totals),
        "rejected": rejected,
        "outcomes": dict(outcomes),
        "findings": [finding.to_json() for finding in replay.findings],
        "failures": [
            _describe(judged) | {"project": project} if several else _describe(judged)
            for project, failures in replay.failures.items()
            for judged in failures
        ],
    }


def _describe(judged: Judged) -> Json:
    failure = judged.failure
    return {
        "id": failure.id or None,
        "run": failure.part.run.name,
        **failure.test.subject,
        "host": failure.part.host.name,
        "attempt": failure.attempt,
        "outcome": failure.outcome,
        "cause": judged.hindsight.cause,
        "cause_at_run_end": judged.at_run_end.cause,
        "reason": judged.hindsight.reason,
    }
