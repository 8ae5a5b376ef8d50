import math
import random

import orjson
import pytest

from tests.support.accelerators import findings_of, restarted
from tests.support.events import START, Stages, result
from whyred.events.times import HOUR
from whyred.events.wire import event_from_fields
from whyred.settings import Settings
from whyred.settings.tolerance import Tolerance

TIGHT, LOOSENED = "tolerance_tight", "tolerance_loosened"
SUBJECT = {"suite": "", "test": "t", "measurement": "error"}


def run(hour, value, limit=1.0, dtype="float32", **fields):
    """Mainline's commit of that hour, or a change."""
    code = {"target": "main"} if "change" in fields else {"branch": "main"}
    return result(
        run=f"run-{hour}",
        time=START + hour * HOUR,
        outcome="pass" if value <= limit else "fail",
        measurements=[{"name": "error", "value": value, "limit": limit, "dtype": dtype}],
        **{"commit": f"c{hour}"} | code | fields,
    )


def runs(values, first=0, **fields):
    return [run(hour, value, **fields) for hour, value in enumerate(values, first)]


def ramp(low, high, count=40):
    return [low + (high - low) * step / (count - 1) for step in range(count)]


def found(kind, events, settings=None):
    findings = findings_of(list(map(event_from_fields, events)), kind, settings)
    for finding in findings:
        assert orjson.loads(orjson.dumps(finding.evidence)) == finding.evidence
    return findings


class TestTight:
    def test_opens_before_the_first_failure(self):
        events = runs(ramp(0.3, 1.1))
        (finding,) = found(TIGHT, events)
        assert (finding.subject, finding.closed) == (SUBJECT, None)
        assert finding.opened < min(each["time"] for each in events if each["outcome"] == "fail")

    def test_says_where_and_by_how_much(self):
        events = runs([0.3] * 20 + [0.9] * 5, platform="npu")
        events += [run(hour + 0.5, 0.2, platform="gpu") for hour in range(25)]
        (finding,) = found(TIGHT, events)
        assert finding.summary == (
            "error of t (float32 on npu) is at 90% of its limit of 1, up from 30%."
        )
        assert finding.since == START + 20 * HOUR
        assert [each["value"] for each in finding.evidence["readings"]] == [0.3] * 20 + [0.9] * 5

    def test_a_sample_of_many_readings_keeps_the_spikes(self):
        values = ramp(0.3, 0.95, 400)
        values[101], values[202] = 1.5, math.nan
        (finding,) = found(TIGHT, runs(values))
        listed = [each["value"] for each in finding.evidence["readings"]]
        assert len(listed) <= 30
        assert {1.5, "NaN"} <= set(listed)

    @pytest.mark.parametrize(
        "values",
        [
            [0.9] * 60,
            ramp(0.1, 0.6),
            [0.3] * 20 + [0.95] + [0.3] * 20,
            [0.3] * 20 + [5] * 20,
            [0.3] * 20 + [math.nan, math.inf] * 10,
            [random.Random(hour).uniform(0.2, 0.85) for hour in range(300)],
        ],
        ids=["steady", "far off", "one spike", "broken", "not a number", "noise"],
    )
    def test_stays_quiet(self, values):
        assert not found(TIGHT, runs(values))

    def test_platforms_are_not_mistaken_for_a_drift(self):
        events = runs([0.3] * 20, platform="gpu") + runs([0.9] * 20, first=20, platform="npu")
        assert not found(TIGHT, events)

    def test_the_threshold_is_a_setting(self):
        settings = Settings(tolerance=Tolerance(tight=0.5))
        assert found(TIGHT, runs(ramp(0.1, 0.6)), settings)

    def test_does_not_flap_and_closes_when_the_error_falls(self):
        hovering = ([0.82] * 5 + [0.78] * 5) * 4
        (finding,) = found(TIGHT, runs([0.3] * 30 + hovering + [0.3] * 5))
        assert finding.closed_reason == "recovered"
        assert finding.closed > START + 70 * HOUR

    def test_stays_valid_json_when_the_error_becomes_nan(self):
        (finding,) = found(TIGHT, runs([0.3] * 20 + [0.9] * 5 + [math.nan] * 5))
        assert finding.evidence["value"] == "NaN"

    def test_names_the_change_that_alone_moves_it(self):
        (finding,) = found(TIGHT, [*runs([0.3] * 20), run(20, 0.9, change="7"), run(21, 0.3)])
        assert finding.subject == SUBJECT | {"change": "7"}
        assert (finding.evidence["change"], finding.closed) == ("7", None)

    def test_a_later_push_clears_the_change(self):
        pushes = runs([0.9, 0.3], first=200, change="7")
        (finding,) = found(TIGHT, runs([0.3] * 200) + pushes)
        assert finding.closed_reason == "recovered"

    def test_changes_are_not_blamed_for_mainlines_drift(self):
        values = ramp(0.3, 0.95)
        changes = [run(hour + 0.5, value, change=str(hour)) for hour, value in enumerate(values)]
        assert [each.subject for each in found(TIGHT, runs(values) + changes)] == [SUBJECT]

    def test_a_slow_drift_over_thousands_of_runs(self):
        events = [run(step / 10, value) for step, value in enumerate(ramp(0.3, 0.9, 3000))]
        project = Stages().send(events)
        assert [each.subject for each in project.findings.open_findings()] == [SUBJECT]


class TestLoosened:
    def test_says_that_no_error_needed_it(self):
        (finding,) = found(LOOSENED, [*runs([0.3] * 5), run(5, 0.4, 20, change="7")])
        assert finding.subject == SUBJECT | {"change": "7"}
        assert finding.summary == (
            "Change 7 raised the limit on error of t (float32) from 1 to 20: "
            "none of 6 errors seen needed it, the worst being 0.4."
        )
        assert (finding.evidence["change"], finding.evidence["needed"]) == ("7", False)

    def test_says_which_dtype_needed_it(self):
        events = [*runs([0.3] * 5), run(5, 0.3, 20, change="7")]
        events += [run(hour + 0.5, 0.9, dtype="bfloat16") for hour in range(5)]
        events += [run(5.5, 3, 20, dtype="bfloat16", change="7")]
        (finding,) = found(LOOSENED, events)
        needed = {each["dtype"]: each["needed"] for each in finding.evidence["limits"]}
        assert needed == {"bfloat16": True, "float32": False}

    @pytest.mark.parametrize(("error", "needed"), [(1.5, True), (math.nan, False)])
    def test_an_old_failure_needed_it_unless_no_limit_would_help(self, error, needed):
        (finding,) = found(LOOSENED, [*runs([0.3, error, 0.3]), run(5, 0.3, 2, change="7")])
        assert finding.evidence["needed"] is needed

    def test_closes_when_the_change_takes_it_back(self):
        pushes = [run(200, 0.3, 2, change="7"), run(201, 0.3, change="7")]
        (finding,) = found(LOOSENED, runs([0.3] * 200) + pushes)
        assert finding.closed_reason == "recovered"

    def test_follows_the_change_onto_mainline_and_then_lapses(self):
        events = [*runs([0.3] * 5), run(5, 0.3, 2, change="7"), *runs([0.3] * 200, 6, limit=2)]
        events += [run(7.5, 0.3, 2, change="8")]
        in_change, merged = found(LOOSENED, events)
        assert (in_change.closed_reason, merged.closed_reason) == ("explained", "lapsed")
        assert merged.subject == SUBJECT | {"branch": "main"}
        assert (merged.evidence["change"], merged.group) == ("7", in_change.group)

    def test_a_change_behind_a_tightened_mainline_raised_nothing(self):
        events = runs([0.3] * 5, limit=2) + runs([0.3] * 5, first=5)
        assert not found(LOOSENED, [*events, run(10, 0.3, 2, change="7", base="c3")])
        assert found(LOOSENED, [*events, run(10, 0.3, 2, change="7", base="c8")])

    def test_branches_and_platforms_keep_their_own_limits(self):
        events = runs([0.3] * 5) + runs([0.3] * 5, 5, limit=2, branch="release-1")
        events += [run(10, 0.3, 2, change="7", target="release-1"), run(11, 0.3, 5, platform="npu")]
        assert not found(LOOSENED, events)

    def test_a_limit_computed_from_the_data_needs_a_leap(self):
        events = [run(hour, 0.3, random.Random(hour).uniform(1, 1.5)) for hour in range(60)]
        assert not found(LOOSENED, events)
        assert found(LOOSENED, [*events, run(60, 0.3, 10, change="7")])

    def test_a_project_that_tests_only_changes(self):
        events = [run(hour, 0.3, 1 if hour < 5 else 2, change=str(hour)) for hour in range(9)]
        assert [each.evidence["change"] for each in found(LOOSENED, events)] == ["5"]


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_arrival_and_a_restart_end_alike(seed):
    events = [*runs(ramp(0.3, 0.95)), run(40, 0.9, 2, change="7")]
    random.Random(seed).shuffle(events)
    stages = Stages()
    for event in events:
        project = stages.send([event])
    before = {each.id: each.kind for each in project.findings.open_findings()}
    assert sorted(before.values()) == [LOOSENED, TIGHT]
    assert {each.id: each.kind for each in restarted(stages).findings.open_findings()} == before
