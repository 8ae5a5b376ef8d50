"""After a purge the state is that of a history which never had the run, the text or the project."""

import pytest

from tests.support.answers import ask
from tests.support.events import START, Stages, history, result, run_end
from whyred.control.fingerprint import Fingerprint
from whyred.control.records import Purge, Signed
from whyred.events.times import DAY
from whyred.settings import Settings
from whyred.settings.history import History

SECRET = "hunter-2000"
# With the second, most results are in summaries, and the rest in batches of two blobs.
SIZES = pytest.mark.parametrize("full_results", [5_000_000, 1000])


def purge(stages, **target):
    made = Signed(author="ada", reason="leak", time=stages.now)
    name = str(len(stages.control.records()))
    ends = (len(stages.results),)
    stages.control.put(Purge(id=name, project="p", made=made, offsets=ends, **target))


def fed(events, full_results):
    stages = Stages(Settings(history=History(full_results=full_results)))
    stages.now = START + 21 * DAY
    for start in range(0, len(events), 200):
        stages.send(events[start : start + 200])
    return stages


def restarted(stages):
    stages.save()
    stages.crash_judge_stage()
    return stages.run()


def counts(project):
    summary = ask(project, "summary")
    runs = {each["run"]: each["results"] for each in ask(project, "runs", limit=1000)["runs"]}
    tests = {each["test"]: each["windows"]["30d"] for each in ask(project, "tests")["tests"]}
    hosts = {each["host"]: each["windows"]["30d"] for each in ask(project, "hosts")["hosts"]}
    failures = sorted((each.part.run.name, each.message) for each in project.store.failures)
    return summary["outcomes"], summary["hosts"], runs, tests, hosts, failures


@SIZES
@pytest.mark.parametrize("run", ["run-3", "run-100", "run-119"])
def test_a_run_is_gone_for_good_and_nothing_else(run, full_results):
    events = history(20, tests=40)
    events = [each | {"host": "odd"} if each["run"] == run else each for each in events]
    events.append(run_end(run=run, host="odd", time=events[-1]["time"]))
    stages = fed(events, full_results)
    expected = counts(fed([each for each in events if each["run"] != run], full_results).run())
    purge(stages, run=Fingerprint.of(run))
    assert stages.judge_stage.awaits_purge("p")
    assert counts(restarted(stages)) == expected
    assert not stages.judge_stage.awaits_purge("p")
    assert counts(restarted(stages)) == expected
    assert counts(stages.send([result(run=run, test="late", time=stages.now)]))[2] == expected[2]


@SIZES
def test_a_text_is_masked_wherever_it_stood(full_results):
    leaks = {"message": f"login {SECRET} failed", "url": f"https://ci/{SECRET}", "worker": SECRET}
    events = [each | leaks for each in history(20, tests=40)]
    events = [each | {"test": each["test"].replace("_7", f"[{SECRET}]")} for each in events]
    stages = fed(events, full_results)
    before = counts(stages.run())
    purge(stages, text=Fingerprint.of(SECRET, is_sought=True))
    for project in (restarted(stages), restarted(stages)):
        assert counts(project)[:3] == before[:3]
        answers = [
            ask(project, "test", test="test[***]"),
            ask(project, "search", q="test"),
            ask(project, "run", run="run-0"),
            [each.to_json() for each in project.findings.by_id.values()],
        ]
        assert SECRET not in str(answers)
        assert answers[0]["failures"][0]["message"] == "login *** failed"
        assert answers[0]["total"] == 120
        assert "login *** failed" in str(answers[-1])


def test_a_purged_project_starts_over_and_takes_the_same_results_again():
    events = history(2)
    stages = fed([*events, result(project="other", time=START)], 5_000_000)
    purge(stages)
    assert stages.run() is None
    assert ask(stages.send(events[:30]), "summary")["results"] == 30
    # A crash of both stages, and then a rebuild, which both read the purged results again.
    for store in (stages.dedup_store, stages.judge_store):
        store.head = None
    stages.crash_dedup_stage()
    stages.crash_judge_stage()
    assert ask(stages.run(), "summary")["results"] == 30
    stages.evidence.clear()
    stages.crash_dedup_stage()
    stages.crash_judge_stage()
    summary = ask(stages.run(), "summary")
    assert (summary["results"], summary["duplicates"], summary["tests"]) == (30, 0, 12)
    assert stages.judge_stage.projects["other"].totals.results == 1
