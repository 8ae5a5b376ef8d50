"""Summarized results against the same results kept in full."""

import random
from collections import Counter

import pytest

from tests.support.answers import ask
from tests.support.events import START, Stages, result, run_end
from whyred.checkpoint.envelope import version_of
from whyred.events.model import UNTRUSTED
from whyred.events.times import DAY, HOUR
from whyred.settings import Settings
from whyred.settings.history import History


def stages_keeping(full_results, **history):
    return Stages(Settings(history=History(full_results=full_results, **history)))


def varied_runs(seed, days):
    """Two jobs with cards, retries, repeats, skips, forks, and tests that come and go."""
    chance = random.Random(seed)
    for number in range(days * 4):
        start, job = START + number * 6 * HOUR + chance.uniform(0, 5 * HOUR), number % 2
        shared = {"run": str(number), "host": f"h{chance.randrange(3)}"}
        code = {"job": f"j{job}", "commit": f"c{number}"}
        if number % 3 == 0:
            code["change"] = str(number // 9)
            shared["run"] = UNTRUSTED * (number % 12 == 0) + shared["run"]
        tests = [f"j{job}_{n}" for n in range(number // 8, number // 8 + 90)]
        events = []
        for place, test in enumerate(chance.sample(tests, 85)):
            one = result(test=test, time=start + 80 * place, duration=1.5, **shared, **code)
            one |= {"devices": [str(chance.randrange(2))], "id": f"{number}/{test}"}
            kind = chance.choices(["pass", "skip", "fail", "retry", "repeat"], [90, 4, 2, 2, 2])[0]
            if kind == "retry":
                events += [one | {"outcome": "fail", "message": "lost"}, one | {"attempt": 2}]
            elif kind == "repeat":
                events += [one | {"repeat": each} for each in (1, 2, 3)]
            else:
                events.append(one | {"outcome": kind})
        yield [*events, run_end(time=start + 7000, results=len(events), **shared)]


def without(key, entries):
    return [each | {key: None} for each in entries]


def answers(project):
    """All that must not change.

    An old pass may lose its duration and its exact time. Which old failures count as flakes is
    judged more roughly, so causes may differ.
    """
    found = {name: ask(project, name, limit=1000) for name in ("summary", "runs", "heatmap")}
    for name in ("tests", "hosts"):
        ranked = ask(project, name, limit=1000)[name]
        found[name] = sorted(without("open", ranked), key=str)
    found["runs"]["runs"] = sorted(without("cause", found["runs"]["runs"]), key=str)
    found["heatmap"] = found["heatmap"]["hosts"]
    for test in list(project.store.tests):
        answer = ask(project, "test", test=test.name, limit=1000)
        history = Counter(
            (each["run"], each["outcome"], each["attempt"], *each["devices"], each["time"][:13])
            for each in answer["history"]
        )
        exact = sorted(
            str(e) for e in without("cause", answer["history"]) if e["outcome"] == "fail"
        )
        found[test.name] = answer["windows"], without("causes", answer["hosts"]), history, exact
    for store in (project.store, project.untrusted):
        for host in store.hosts if store is project.store else ():
            found[host.name] = ask(project, "host", host=host.name)["cards"]
        for name, run in store.runs.items():
            answer = ask(project, "run", run=name)
            tests = Counter(
                store.tests[test].name for p in run.parts for test in store.rows_of_part(p).test
            )
            retried = sorted((f["test"], f["passed_on_retry"]) for f in answer["failures"])
            spans = [(part.first_time, part.last_time) for part in run.parts]
            found[name] = answer["outcomes"], answer["complete"], tests, retried, spans
    return found


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_answers_hold_through_late_spools_resends_restarts_and_expiry(seed):
    chance, windows = random.Random(seed), ("1h", "24h", "9d")
    small, full = stages_keeping(300, windows=windows), stages_keeping(10**6, windows=windows)
    runs = list(varied_runs(seed, 16))
    for late in range(0, len(runs) - 20, 7):
        spool = runs[late][40:]
        del runs[late][40:]
        runs[late + 12] += spool
    for number, events in enumerate(runs):
        for stages in (small, full):
            stages.send(events)
            stages.send(runs[number // 2])
        for stages in (small, full) if chance.random() < 0.4 else ():
            stages.save()
        for stages in (small, full) if chance.random() < 0.3 else ():
            stages.crash_judge_stage()
            stages.crash_dedup_stage()
    expected = answers(full.run())
    assert small.run().store.table.count < 500 < small.run().store.summaries.groups.count
    assert small.run().untrusted.summaries.groups.count
    assert answers(small.run()) == expected
    small.save()
    small.crash_judge_stage()
    assert answers(small.run()) == expected


def steady_runs(runs, tests=2000):
    for number in range(runs):
        shared = {"run": str(number), "host": f"h{number % 4}", "commit": f"c{number}"}
        broken = result(test="broken", outcome="fail" if number >= 5 else "pass", **shared)
        passes = [result(test=f"test_{each}", duration=1, **shared) for each in range(tests)]
        yield [each | {"time": START + number * 3 * HOUR} for each in (broken, *passes)]


@pytest.mark.slow
def test_an_old_pass_takes_under_a_byte_and_is_still_known_as_a_duplicate():
    stages, sizes, runs = stages_keeping(16_000), [], list(steady_runs(120))
    for number, events in enumerate(runs, 1):
        stages.send(events)
        if number % 40 == 0:
            stages.save()
            sizes.append(stages.judge_store.size + stages.dedup_store.size)
    # Each test's name is stored once a day, which here is once in eight results.
    names = 5 * 2000 * 16
    assert sizes[2] - sizes[1] - names < 40 * 2000
    stages.crash_dedup_stage()
    stages.crash_judge_stage()
    totals = stages.send([*runs[3], runs[3][1] | {"attempt": 2}]).totals
    assert (totals.results, totals.duplicates) == (120 * 2001 + 1, 2001)


def test_the_judge_still_sees_summarized_passes():
    stages = stages_keeping(100)
    for events in steady_runs(30, tests=50):
        stages.send(events)
    stages.save()
    stages.crash_judge_stage()
    project = stages.run()
    (finding,) = project.findings.open_findings()
    assert (finding.kind, finding.evidence["last_good"]) == ("test_broken", "c4")
    (failure,) = ask(project, "run", run="5", neighbours="true")["failures"]
    assert (failure["cause"], failure["before"]) == ("broken", [])
    assert "since commit c5" in failure["reason"]


def test_a_checkpoint_of_version_1_is_summarized_whole_or_not_at_all():
    stages = stages_keeping(10**6)
    for events in varied_runs(3, 5):
        stages.send(events)
        stages.save()
    expected = answers(stages.run())
    assert version_of(stages.judge_store.head) == 1

    stages.settings = stages_keeping(200).settings
    for _killed_before_its_checkpoint in range(2):
        stages.crash_judge_stage()
        assert answers(stages.run()) == expected
    stages.save()
    assert version_of(stages.judge_store.head) == 2
    for full_results in (200, 10**6):
        stages.settings = stages_keeping(full_results).settings
        stages.crash_judge_stage()
        assert stages.run().store.summaries.groups.count
        assert answers(stages.run()) == expected


def test_rows_are_found_after_more_than_32_bits_of_them():
    stages = stages_keeping(100)
    table = stages.send([run_end()]).store.table
    table.start = table.end = 2**32 - 30
    for events in steady_runs(4, tests=20):
        project = stages.send(events)
    assert ask(project, "test", test="test_3")["total"] == 4
    assert ask(project, "run", run="1")["outcomes"] == {"pass": 21}
    stages.now += 30 * DAY + 23 * HOUR
    assert ask(stages.run(), "tests")["total"] == 0
