import random

from tests.support.events import NOW, START, history, lines, result, run_end
from whyred.events.times import HOUR
from whyred.events.wire import decode_lines
from whyred.settings import Settings
from whyred.stages.replay import replay


def play(events):
    return replay(decode_lines(lines(events), NOW).events, Settings())


def test_a_long_history_in_any_order_is_counted_whole_and_once():
    events = history(70)
    played = play(random.Random(1).sample(events * 2, 2 * len(events)))
    totals = played.projects["p"].totals
    assert (totals.results, totals.duplicates, totals.late) == (len(events), len(events), 0)
    failed = [(event["run"], event["test"]) for event in events if event["outcome"] == "fail"]
    assert [(j.failure.part.run.name, j.failure.test.name) for j in played.failures["p"]] == failed


def test_a_verdict_at_a_runs_end_knows_nothing_of_later_runs():
    events = [
        result(
            run=str(run),
            host=f"h{run % 4}",
            commit=f"c{run}",
            test=test,
            outcome="fail" if test == "t0" and run >= 20 else "pass",
            time=START + run * HOUR,
        )
        for run in range(40)
        for test in ("t0", "t1", "t2", "t3")
    ]
    first = play(events).failures["p"][0]
    assert first.hindsight.cause == "broken"
    assert first.at_run_end == play(events[: 21 * 4]).failures["p"][0].hindsight
    assert first.at_run_end != first.hindsight


def test_nothing_and_a_lone_run_end_replay_to_nothing():
    assert play([]).projects == {}
    assert play([run_end()]).projects["p"].totals.results == 0
