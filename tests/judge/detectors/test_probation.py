"""A machine that was reset is found sick again on less evidence, and only for a relapse."""

from itertools import count

import pytest

from tests.support.answers import ask
from tests.support.events import START, Stages
from tests.support.fleet import FULL_DISK, one_run
from whyred.judge.parameters import PROBATION_RUNS

HOSTS = ("h0", "h1", "h2", "h3")
OLD, OTHER = "RuntimeError: the lease was refused", "ValueError: the shapes differ"


class Rounds:
    """In each round every host has a run. Only those of h3 fail, and a new test each time."""

    def __init__(self):
        self.rounds, self._failed = [], count()
        self.clean(30)

    def clean(self, rounds=1):
        for _ in range(rounds):
            self._add({})

    def red(self, error, rounds=1, card=None, **code):
        for _ in range(rounds):
            place = next(self._failed)
            tests = (
                [place % 12] if card is None else [(2 * (place + n) + card) % 12 for n in (0, 3)]
            )
            self._add({f"t{n}": error for n in tests}, **code)

    def reset(self, **more):
        self.rounds.append(
            [{"type": "reset", "project": "p", "host": "h3", "time": self._now, **more}]
        )

    def live(self):
        stages = Stages()
        stages.send([event for events in self.rounds[:30] for event in events])
        for events in self.rounds[30:]:
            stages.send(events)
        return stages

    def state(self):
        """Live, restarted and all at once, it must be the same."""
        stages = self.live()
        live = _state_of(stages.run())
        stages.save()
        stages.crash_judge_stage()
        assert _state_of(stages.run()) == live
        assert _state_of(Stages().send([e for events in self.rounds for e in events])) == live
        return live[:2]

    @property
    def _now(self):
        return START + 600 * len(self.rounds)

    def _add(self, failures, **code):
        events = []
        for place, host in enumerate(HOSTS):
            run, is_suspect = f"{len(self.rounds)}-{host}", host == "h3"
            own = {"branch": "main", "commit": run} | (code if is_suspect else {})
            events += one_run(run, failures if is_suspect else {}, self._now + place, host, **own)
        self.rounds.append(events)


def _state_of(project):
    listed = ask(project, "drain")
    sick = [each["host"] + each.get("device", "") for each in listed["hosts"] + listed["cards"]]
    watched = [(each.get("device", ""), each["clean_runs"]) for each in listed["probation"]]
    assert ask(project, "host", host="h3")["probation"] == listed["probation"]
    resets = project.store.resets.values()
    later = (each for each in project.store.failures if each.time > max(resets, default=0))
    return sick, watched, [project.judge.explain(each).cause for each in later]


def repaired(error=OLD, card=None):
    rounds = Rounds()
    rounds.red(error, 6, card)
    rounds.reset(**({} if card is None else {"device": str(card)}))
    rounds.clean(3)
    return rounds


@pytest.mark.parametrize(("error", "runs"), [(FULL_DISK, 1), (OLD, 2)])
def test_the_old_error_opens_a_finding_sooner_than_a_first_fault_does(error, runs):
    first = Rounds()
    first.red(error, runs)
    assert first.state() == ([], [])

    again = repaired(error)
    again.red(error, runs - 1)
    assert again.state() == ([], [("", 3)])
    again.red(error)
    assert again.state() == (["h3"], [])
    old, new = again.live().run().findings.of_machine("h3")
    assert (old.closed_reason, new.evidence["run_count"]) == ("reset", runs)
    assert "since its reset, as it did before" in new.summary


@pytest.mark.parametrize(("card", "sick"), [(1, ["h31"]), (0, [])])
def test_the_same_card_is_a_relapse_whatever_the_error(card, sick):
    rounds = repaired(card=1)
    rounds.red(OTHER, 2, card)
    assert rounds.state()[0] == sick


def test_another_error_counts_as_on_any_host():
    rounds = repaired()
    rounds.red(OTHER, 2)
    assert rounds.state() == ([], [("", 3)])


def test_one_change_with_the_old_error_does_not_blame_the_host():
    rounds = repaired(FULL_DISK)
    rounds.red(FULL_DISK, 2, change="7", branch="topic")
    assert rounds.state() == ([], [("", 3)])


def test_enough_clean_runs_end_it_and_a_later_reset_starts_none():
    rounds = repaired(FULL_DISK)
    rounds.clean(PROBATION_RUNS - 4)
    assert rounds.state() == ([], [("", PROBATION_RUNS - 1)])
    rounds.clean()
    rounds.reset()
    rounds.red(FULL_DISK)
    assert rounds.state() == ([], [])


def test_the_reset_of_a_sound_host_starts_none():
    rounds = Rounds()
    rounds.reset()
    rounds.red(FULL_DISK)
    assert rounds.state() == ([], [])


def test_a_second_repair_starts_it_again():
    rounds = repaired(FULL_DISK)
    rounds.red(FULL_DISK)
    rounds.reset()
    rounds.clean(2)
    assert rounds.state() == ([], [("", 2)])
