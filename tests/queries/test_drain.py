"""The drain list with no actor: machines that fall silent, and those on probation."""

import pytest

from tests.support.answers import ask
from tests.support.draining import HOSTS, falling_sick, runs_on
from tests.support.events import START, Stages
from whyred.control.records import HostReset, Signed
from whyred.events.times import DAY, format_time

OTHERS = [host for host in HOSTS if host != "h3"]


class Weeks:
    """A fleet whose machine falls sick at START, and from then on sends nothing."""

    def __init__(self, sick="h3"):
        self.stages, self.day = Stages(), 0
        self.stages.send(falling_sick([sick], START))

    def go_on(self, days, hosts=OTHERS):
        for _ in range(0, days, 4):
            self.day += 4
            self.stages.send(runs_on(hosts, START + self.day * DAY))

    def restart(self):
        self.stages.save()
        self.stages.crash_judge_stage()

    def reset_by_event(self, **more):
        time = START + self.day * DAY + 60
        self.stages.send([{"type": "reset", "project": "p", "host": "h3", "time": time, **more}])

    def reset_by_overrule(self, is_undone=False):
        signed = Signed(author="ada", reason="repaired", time=self.stages.now)
        self.stages.control.put(
            HostReset(
                id="1",
                project="p",
                made=signed,
                expires=self.stages.now + DAY,
                undone=signed if is_undone else None,
                host="h3",
                device="",
                repaired=START + self.day * DAY + 60,
            )
        )

    @property
    def project(self):
        return self.stages.run()

    def listed(self, key="hosts"):
        return [(each["host"], each["silent"]) for each in ask(self.project, "drain")[key]]


def test_a_silent_host_is_listed_past_its_finding_the_windows_and_restarts():
    weeks = Weeks()
    (first,) = ask(weeks.project, "drain")["hosts"]
    assert (first["silent"], first["since"]) == (False, format_time(START - 177))
    weeks.go_on(8)
    assert weeks.project.findings.by_id[first["finding"]].closed_reason == "lapsed"
    assert weeks.listed() == [("h3", True)]
    for _ in range(2):
        weeks.go_on(40)
        weeks.restart()
    assert weeks.project.store.hosts.get("h3") is None
    listed = ask(weeks.project, "drain")
    assert (listed["hosts"], listed["pools"]) == ([first | {"silent": True}], {"gpu": 8})


@pytest.mark.parametrize("reset", [Weeks.reset_by_event, Weeks.reset_by_overrule])
@pytest.mark.parametrize("days", [0, 8, 48])
def test_a_reset_takes_it_off_for_good_and_starts_its_probation(reset, days):
    weeks = Weeks()
    weeks.go_on(days)
    reset(weeks)
    weeks.go_on(4)
    weeks.restart()
    (watched,) = ask(weeks.project, "drain")["probation"]
    assert (weeks.listed(), watched["host"], watched["clean_runs"]) == ([], "h3", 0)
    weeks.go_on(36)
    weeks.restart()
    assert (weeks.listed(), weeks.project.findings.by_id) == ([], {})


@pytest.mark.parametrize("days_before", [0, 48])
def test_undoing_the_reset_puts_it_back(days_before):
    weeks = Weeks()
    weeks.go_on(days_before)
    weeks.reset_by_overrule()
    assert weeks.listed() == []
    weeks.go_on(12)
    weeks.reset_by_overrule(is_undone=True)
    assert (weeks.listed(), ask(weeks.project, "drain")["probation"]) == ([("h3", True)], [])


def test_a_host_that_comes_back_without_a_reset_is_judged_by_its_results():
    weeks = Weeks()
    weeks.go_on(40)
    weeks.go_on(4, HOSTS)
    assert weeks.listed() == []
    weeks.go_on(40)
    weeks.restart()
    assert weeks.listed() == []


def test_a_silent_card_keeps_its_part_of_the_host():
    weeks = Weeks(("h3", "1"))
    weeks.go_on(48, OTHERS[:1])
    listed = ask(weeks.project, "drain", details="true")
    assert (weeks.listed("cards"), listed["pools"]) == ([("h3", True)], {"gpu": 2})
    assert listed["members"]["h3"] == {"platforms": ["gpu"], "cards": 2, "in_service": False}
    weeks.reset_by_event(device="0")
    assert weeks.listed("cards") == [("h3", True)]
    weeks.reset_by_event(device="1")
    assert weeks.listed("cards") == []


def test_a_quiet_weekend_takes_no_host_off_the_list():
    weeks = Weeks()
    weeks.stages.now += 3 * DAY
    assert weeks.listed() == [("h3", False)]
    weeks.go_on(4, OTHERS[:1])
    assert (weeks.listed(), ask(weeks.project, "drain")["pools"]) == ([("h3", False)], {"gpu": 2})
