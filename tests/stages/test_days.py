"""Daily totals outlive the windows, and count each result and each run once."""

import random
from collections import Counter

import pytest

from tests.support.answers import ask
from tests.support.events import START, Stages, history, result
from whyred.control.fingerprint import Fingerprint
from whyred.control.purges import purged_records
from whyred.control.records import Purge, Signed, decode_record, encode_record
from whyred.events.times import DAY, HOUR, format_time
from whyred.settings import Settings
from whyred.settings.history import History
from whyred.stages.days.closed import ClosedDays
from whyred.stages.project import Project


def short_windows(**history):
    return Stages(Settings(history=History(windows=("2d",), **history)))


def store_days(stages):
    """Do a driver's part."""
    records, expired = stages.judge_stage.closed_days.to_store()
    for record in records:
        stages.control.put(decode_record(encode_record(record), "here"))
    for record_id in expired:
        stages.control.remove(record_id)


def daily(project):
    days = ask(project, "cost", days=400)["days"]
    return {each["day"]: (each["results"], each["runs"], each["red_runs"]) for each in days}


def recounted(events):
    def day(event):
        return format_time(event["time"])[:10]

    starts = {event["run"]: day(event) for event in reversed(events)}
    red = {event["run"] for event in events if event["outcome"] == "fail"}
    runs, red_runs = Counter(starts.values()), Counter(starts[run] for run in red)
    return {key: (n, runs[key], red_runs[key]) for key, n in Counter(map(day, events)).items()}


def across_midnight(days):
    """Each run lasts nine hours."""
    events = history(days)
    spread = [each | {"time": each["time"] + n % 12 * 3000} for n, each in enumerate(events)]
    return sorted(spread, key=lambda event: event["time"])


@pytest.mark.parametrize("seed", range(6))
def test_totals_equal_a_recount_through_any_batches_and_crashes(seed):
    chance, events = random.Random(seed), across_midnight(14)
    stages, sent = short_windows(full_results=chance.choice([100, 10**6])), 0
    while sent < len(events):
        size = chance.choice([5, 60, 400])
        stages.send(events[sent : (sent := sent + size)])
        for step in (stages.save, stages.crash_judge_stage, lambda: store_days(stages)):
            if chance.random() < 0.4:
                step()
    assert daily(stages.run()) == recounted(events)


def test_a_checkpoint_between_midnight_and_the_review_loses_no_day(monkeypatch):
    stages, events = short_windows(), history(10)
    with monkeypatch.context() as patched:
        patched.setattr(Project, "review", lambda _: None)
        stages.send(events)
        stages.save()
    stages.crash_judge_stage()
    assert daily(stages.run()) == recounted(events)


def test_400_days_are_kept_and_the_checkpoint_lets_go_of_them():
    stages, events = short_windows(), history(420, runs_a_day=1, tests=2)
    stages.now = START + 500 * DAY
    for start in range(0, len(events), 40):
        project = stages.send(events[start : start + 40])
        store_days(stages)
    stages.run()
    assert daily(project) == dict(list(recounted(events).items())[-400:])
    assert len(stages.control.days()) == 401
    assert not stages.judge_stage.closed_days.unstored


def test_a_rebuild_from_fewer_raw_results_keeps_the_whole_days():
    stages, events = short_windows(), history(10)
    stages.send(events)
    store_days(stages)
    rebuilt = short_windows()
    rebuilt.control, rebuilt.now = stages.control, stages.now + HOUR
    rebuilt.crash_judge_stage()
    rebuilt.send(events[len(events) // 2 + 30 :])
    store_days(rebuilt)
    assert daily(rebuilt.run()) == recounted(events)


def test_a_silent_project_leaves_its_totals_behind():
    stages, events = short_windows(), history(3)
    stages.send(events)
    stages.now += 60 * DAY
    assert stages.run() is None
    store_days(stages)
    assert daily(Project("p", stages.settings, ClosedDays(stages.control))) == recounted(events)


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_purge_reaches_closed_days(is_stored):
    stages = short_windows()
    stages.send([result(outcome="fail", message="KeyError: hunter-2000"), *history(5)])
    if is_stored:
        store_days(stages)

    def purge(**target):
        made, name = Signed(author="ada", reason="leak", time=stages.now), str(len(target))
        record = Purge(id=name, project="p", made=made, **target)
        changed, removed = purged_records(stages.control.records("p"), record)
        for each in (*changed, record):
            stages.control.put(each)
        for record_id in removed:
            stages.control.remove(record_id)
        stages.run()
        store_days(stages)
        unaware = short_windows().control
        for each in stages.control.days():
            unaware.put(each)
        return ClosedDays(unaware).of("p", 0).values()

    days = purge(text=Fingerprint.of("hunter-2000", is_sought=True))
    errors = {text for day in days for (_, text), _ in day.errors}
    assert errors == {"KeyError: ***", "Failed with no message"}
    assert not purge()
