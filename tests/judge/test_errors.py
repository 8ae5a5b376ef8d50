"""An exception in the judge costs one project one reporter, and its gate every excuse."""

import asyncio
import json

import numpy as np
import pytest
from click.testing import CliRunner

from tests.support.answers import ask, raise_finding, whole_run
from tests.support.app import answer_of
from tests.support.events import START, Stages, lines, result
from tests.support.judge_errors import raising, reporter_named
from whyred.cli import main
from whyred.events.times import DAY, HOUR, MINUTE
from whyred.judge.findings.registry import REPORTERS
from whyred.metrics.windows import expose_windows
from whyred.web.pages.views import HOME, PAGES

STEPS = ("resume", "notice", "assess", "publish", "forget")
ERROR = "ValueError: a <b>bug</b>"


def runs(first=0, end=24, project="p"):
    """`test_broken` fails from the tenth run on, and `test_flaky` needs a retry in every fifth."""
    for number in range(first, end):
        flakes = [result(test="test_flaky", outcome="fail")] if number % 5 == 0 else []
        yield whole_run(
            *(result(test=f"test_{each}") for each in range(30)),
            *flakes,
            result(test="test_flaky", attempt=1 + len(flakes)),
            result(test="test_broken", outcome="fail" if number >= 10 else "pass"),
            project=project,
            run=str(number),
            host=f"h{number % 3}",
            commit=f"c{number}",
            time=START + number * MINUTE / 10,
        )


def fed(stages=None, **which):
    stages = stages or Stages()
    for events in runs(**which):
        stages.send(events)
    return stages


def gate(project, run="23"):
    return ask(project, "run", run=run)["gate"]["decision"]


def open_kinds(project):
    return {finding.kind for finding in project.findings.open_findings()}


def break_project(monkeypatch, owner, method, project="p"):
    """Make a reporter's method raise, in one project only."""
    sound = getattr(owner, method)

    def broken(self, *arguments, **keywords):
        chosen = raising if self.state.store.project == project else sound
        return chosen(self, *arguments, **keywords)

    monkeypatch.setattr(owner, method, broken)


def test_with_no_error_the_known_failures_are_excused():
    project = fed().run()
    assert (open_kinds(project), gate(project)) == ({"test_broken", "test_flaky"}, "pass")
    assert len(ask(project, "quarantine")["tests"]) > 0


@pytest.mark.parametrize("step", STEPS)
def test_an_error_in_any_step_stops_only_that_reporter(step, monkeypatch, logged_judge_errors):
    break_project(monkeypatch, reporter_named("test_slow"), step)
    stages = fed(fed(), project="other")
    stages.save()
    stages.crash_judge_stage()
    stages.now += DAY
    project, other = stages.run(), stages.judge_stage.projects["other"]
    assert project.judge_errors.current == {"test_slow": ERROR}
    assert project.totals.results == other.totals.results == 24 * 33 + 5
    assert open_kinds(project) == open_kinds(other) == {"test_broken", "test_flaky"}
    assert (gate(project), gate(other)) == ("fail", "pass")
    assert {record.project for record in logged_judge_errors} == {"p"}
    logged_judge_errors.clear()


@pytest.mark.parametrize("reporter", REPORTERS, ids=lambda reporter: reporter.name)
def test_the_others_go_on_without_any_one_reporter(reporter, monkeypatch, logged_judge_errors):
    break_project(monkeypatch, reporter, "notice")
    project = fed().run()
    stopped = {each.name: 1 for each in REPORTERS if issubclass(each, reporter)}
    assert project.judge_errors.counts == stopped
    assert open_kinds(project) >= {"test_broken", "test_flaky"} - {reporter.name}
    assert len(logged_judge_errors) == len(stopped)
    logged_judge_errors.clear()


@pytest.mark.parametrize(
    ("where", "component"),
    [
        ("whyred.judge.history.indexes.Indexes.notice", "shared"),
        ("whyred.judge.history.features.Trials.notice", "shared"),
        ("whyred.judge.findings.lifecycle.Lifecycle.sweep", "shared"),
        ("whyred.judge.history.pace.Pace.forget", "shared"),
        ("whyred.judge.attribution.reasons._broken", "explanation"),
        ("whyred.judge.health.HealthSurvey.at", "health"),
        ("whyred.store.expiry._remove_unused_slots", "expiry"),
    ],
)
def test_an_error_outside_the_reporters(where, component, monkeypatch, logged_judge_errors):
    monkeypatch.setattr(where, raising)
    stages = fed()
    scrape = expose_windows([stages.judge_stage], stages.settings.alerting).decode()
    project = stages.run()
    assert (gate(project), gate(project, run="9")) == ("fail", "pass")
    assert project.judge_errors.current == {component: ERROR}
    assert 'whyred_results_total{project="p",outcome="fail"} 19\n' in scrape
    assert len(logged_judge_errors) == 1
    logged_judge_errors.clear()

    stages.save()
    monkeypatch.undo()
    stages.crash_judge_stage()
    project = stages.run()
    assert (project.totals.results, gate(project)) == (24 * 33 + 5, "pass")


def test_while_it_lasts_nothing_is_excused_and_the_metrics_say_so(monkeypatch, logged_judge_errors):
    break_project(monkeypatch, reporter_named("host_slow"), "publish")
    stages = fed()
    project = stages.run()
    assert "internal error" in ask(project, "run", run="23")["gate"]["reason"]
    assert gate(project, run="9") == "pass"
    assert ask(project, "quarantine")["tests"] == []
    assert ask(project, "summary")["judge_errors"] == [{"component": "host_slow", "error": ERROR}]
    scrape = expose_windows([stages.judge_stage], stages.settings.alerting).decode()
    assert 'whyred_judge_errors_total{project="p",component="host_slow"} 1\n' in scrape
    assert 'whyred_judge_stopped_components{project="p"} 1\n' in scrape
    logged_judge_errors.clear()


@pytest.mark.parametrize(
    "where",
    [
        "whyred.judge.findings.broken.TestBroken.notice",
        "whyred.judge.history.indexes.Indexes.notice",
    ],
)
def test_a_new_judge_catches_up_with_what_was_missed(where, monkeypatch, logged_judge_errors):
    stages = fed(end=5)
    monkeypatch.setattr(where, raising)
    project = fed(stages, first=5).run()
    monkeypatch.undo()
    assert "test_broken" not in open_kinds(project)
    stages.now += 5 * MINUTE
    stages.run()
    assert not project.judge_errors.current
    assert (open_kinds(project), gate(project)) == ({"test_broken", "test_flaky"}, "pass")
    logged_judge_errors.clear()


def test_a_lasting_error_is_logged_once_and_tried_less_often(monkeypatch, logged_judge_errors):
    break_project(monkeypatch, reporter_named("host_slow"), "publish")
    stages = fed()
    for _ in range(2 * HOUR // MINUTE):
        stages.now += MINUTE
        assert gate(stages.run()) == "fail"
    # At first, and then after waits of 5, 10, 20 and 40 minutes.
    assert stages.run().judge_errors.counts == {"host_slow": 5}
    assert len(logged_judge_errors) == 1
    logged_judge_errors.clear()


def test_evidence_that_is_not_json_does_not_stop_the_checkpoint():
    stages = fed(end=1)
    evidence = {"failures": np.int64(3), "rate": np.float64(0.5), "kind": Exception}
    finding = raise_finding(stages.run(), "new_kind", evidence=evidence, test="test_0")
    stages.save()
    stages.crash_judge_stage()
    stored = stages.run().findings.by_id[finding.id]
    assert stored.evidence == {"failures": 3, "rate": 0.5, "kind": "<class 'Exception'>"}


async def test_every_page_of_that_project_shows_the_error(
    gateway, monkeypatch, logged_judge_errors
):
    break_project(monkeypatch, reporter_named("host_slow"), "publish")
    client = await gateway()
    for project in ("p", "other"):
        events = [event for run in runs(project=project) for event in run]
        events += whole_run(project=project, run="pull", change="7")
        await client.post("/api/v1/events", data=b"\n".join(lines(events)))
    async with asyncio.timeout(60):
        while not (await answer_of(client, "findings", project="other"))["findings"]:
            await asyncio.sleep(0.05)
    for project in ("p", "other"):
        finding = (await answer_of(client, "findings", project=project))["findings"][0]
        subjects = {"run": "23", "test": "test_0", "host": "h0", "change": "7", "id": finding["id"]}
        errors = (await answer_of(client, "errors", project=project))["errors"]
        subjects["signature"] = errors[0]["signature"]
        for page in PAGES:
            address = "/" if page == HOME else f"/{page}"
            response = await client.get(address, params={"project": project, **subjects})
            shown = "ValueError: a &lt;b&gt;bug&lt;/b&gt;" in await response.text()
            assert (response.status, shown) == (200, project == "p"), page
    logged_judge_errors.clear()


def test_a_report_is_finished_and_says_that_it_may_be_wrong(
    tmp_path, monkeypatch, logged_judge_errors
):
    break_project(monkeypatch, reporter_named("host_slow"), "publish")
    monkeypatch.chdir(tmp_path)
    events = [event for run in runs() for event in run]
    (tmp_path / "events.ndjson").write_bytes(b"\n".join(lines(events)))
    done = CliRunner().invoke(main, ["report", "events.ndjson", "--json", "--html", "report.html"])
    report = json.loads(done.stdout)
    assert done.exit_code == 1
    assert "the judge failed in host_slow of p" in done.stderr
    assert report["judge_errors"] == [{"component": "host_slow", "error": ERROR, "project": "p"}]
    assert {finding["kind"] for finding in report["findings"]} == {"test_broken", "test_flaky"}
    assert "a &lt;b&gt;bug" in (tmp_path / "report.html").read_text()
    logged_judge_errors.clear()
