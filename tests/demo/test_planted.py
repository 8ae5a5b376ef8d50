import pytest

from tests.support.accelerators import send
from tests.support.events import NOW, Stages
from tests.support.forms import short_and_long
from whyred.demo import PLANTED, PROJECT, events, history
from whyred.events.times import DAY
from whyred.events.wire import decode_lines, encode_event
from whyred.settings import Settings
from whyred.stages.replay import replay

pytestmark = pytest.mark.slow

# It fails at random, so it may be called flaky besides.
POISONER = next(planted.subject for planted in PLANTED if planted.kind == "card_poisoned")


def names(finding, planted):
    return finding.kind == planted.kind and planted.subject.items() <= finding.subject.items()


def missing(findings):
    return [planted[:2] for planted in PLANTED if not any(names(f, planted) for f in findings)]


def false(findings):
    return [
        finding.summary
        for finding in findings
        if not any(names(finding, planted) for planted in PLANTED)
        and (finding.kind, finding.subject) != ("test_flaky", POISONER)
    ]


def open_ones(findings):
    return [finding for finding in findings if finding.closed is None]


def test_a_fault_is_planted_for_every_kind_of_finding():
    assert {planted.kind for planted in PLANTED} == {
        *("test_broken", "test_flaky", "test_crashing", "test_slow", "order_dependent"),
        *("host_failing", "device_failing", "host_slow", "change_failing", "fleet_failing"),
        *("tolerance_tight", "tolerance_loosened", "card_poisoned", "job_broken"),
    }


def test_the_history_is_valid_in_order_and_fixed_by_its_seed():
    past = history(NOW, seed=3)
    times = [event.time for event in past]
    assert times == sorted(times)
    assert NOW - 10 * DAY < times[0] < NOW - 8 * DAY
    assert NOW - 60 < times[-1] <= NOW
    assert decode_lines(list(map(encode_event, past)), NOW).events == past
    assert past == history(NOW, seed=3) != history(NOW, seed=4)


@pytest.mark.parametrize("seed", short_and_long([1, 2, 3, 4, 5], short=[1]))
def test_sent_at_once_it_raises_each_planted_finding_and_no_other(seed):
    stages, past = Stages(), history(NOW, seed)
    for start in range(0, len(past), 10_000):
        send(stages, past[start : start + 10_000])
    findings = stages.judge_stage.projects[PROJECT].findings.open_findings()
    assert (missing(findings), false(findings)) == ([], [])


@pytest.mark.parametrize("seed", short_and_long([1, 6], short=[6]))
def test_played_through_it_ends_the_same_and_then_the_outage_closes(seed):
    later = []
    for event in events(NOW, seed):
        if event.time > NOW + 1200:
            break
        later.append(event)
    findings = replay(later, Settings()).findings
    assert (missing(findings), false(open_ones(findings))) == ([], [])
    assert missing(open_ones(findings)) == [("fleet_failing", {"platform": "mi300x"})]
