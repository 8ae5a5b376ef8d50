"""Projects in which the real judge gives each failure the cause that a test asks for.

`failure(cause)` is a failed result whose message is the cause. `judged` puts a history before the
events that makes each such cause true, and checks that the judge agrees.
"""

from tests.support.events import START, Stages, result
from whyred.events.times import HOUR, MINUTE

RUNS = 48
HEALTHY = ("a", "b", "c")
# A run's failures on these hosts are kept apart from its others, which they would explain too.
HOSTS = {"host": "sick", "fleet": "offline"}
BULK = [f"test_online_{number}" for number in range(8)]


def failure(cause, **fields):
    usual = {"test": f"test_{cause}", "outcome": "fail", "message": cause}
    return result(**usual | {"host": HOSTS.get(cause, "h")} | fields)


def outage():
    """The failures of a run that an outage hit."""
    return [failure("fleet", test=test) for test in BULK]


def judged(events, settings=None):
    wanted = [event for event in events if event.get("message")]
    stages = Stages(settings)
    stages.send(_history(wanted))
    project = stages.send(events)
    for each in project.store.failures:
        if each.message and not each.part.run.name.startswith(("main-", "down-")):
            assert project.judge.explain(each).cause == each.message, project.judge.explain(each)
    return project


def _history(wanted):
    tests = {event["test"]: event for event in wanted}
    events = []
    for number in range(RUNS):
        host = (*HEALTHY, HOSTS["host"])[number % 4]
        run = {"run": f"main-{number}", "commit": f"c{number}", "host": host}
        run["time"] = START - (RUNS - number + 1) * HOUR
        events += [result(test=f"test_steady_{each}", **run) for each in range(30)]
        for test, event in tests.items():
            outcomes = _outcomes(event["message"], event["outcome"], number, host)
            error = {"message": event["message"]}
            events += [
                result(test=test, outcome=outcome, attempt=attempt, **run)
                | (error if outcome != "pass" else {})
                for attempt, outcome in enumerate(outcomes, 1)
            ]
    if any(event["message"] == "fleet" for event in wanted):
        events += _outage_so_far()
    return events


def _outcomes(cause, failed, number, host):
    """Return the outcomes of one test's attempts in one run of the history."""
    late = number >= RUNS // 2
    if cause == "flaky" and number % 8 in (0, 5) and host in HEALTHY:
        return [failed, "pass"]
    if late and (cause == "broken" or (cause == "host" and host == HOSTS["host"])):
        return [failed]
    # Runners report a job or a file only when it goes wrong.
    return ["pass"] if failed == "fail" or cause != "broken" else []


def _outage_so_far():
    return [
        result(
            run=f"down-{number}",
            commit=f"c{RUNS - 1}",
            host=HEALTHY[number % 3],
            time=START - (10 - number) * MINUTE,
            test=test,
            outcome="fail",
            message="fleet",
        )
        for number in range(9)
        for test in BULK
    ]
