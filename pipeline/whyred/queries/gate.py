"""Whether a run lets its code through. It never does for code that was not tested."""

from collections import Counter
from collections.abc import Container, Iterable
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np

from whyred.control.records import QuarantineRule
from whyred.events.finding import Cause, Verdict
from whyred.events.outcomes import JOB_TEST, OUTCOMES
from whyred.events.times import span_seconds
from whyred.judge.policy import EXCUSES, WORTH_A_RERUN, gravest, gravity
from whyred.judge.stats import even_sample
from whyred.stages.project import Project
from whyred.store.entities import Failure, Run, RunPart, Test
from whyred.store.retries import passed_on_retry
from whyred.store.rows import NO_ROWS, Rows
from whyred.store.windows.tallies import named_outcomes

RunState = Literal["green", "red", "running", "incomplete"]
Decision = Literal["pass", "rerun", "fail"]
# From the best to the worst.
DECISIONS: tuple[Decision, ...] = ("pass", "rerun", "fail")
# The causes that lead to each decision.
BLAMED: dict[Decision, tuple[Cause, ...]] = {
    "fail": ("change", "unknown"),
    "rerun": ("fleet", "host"),
}

_TESTS_SAMPLED = 16
_ERROR = OUTCOMES.index("error")
_BLAME: dict[Cause, str] = {
    "change": "The change is to blame for {}.",
    "unknown": "Nothing known explains {}.",
    "fleet": "An outage of the fleet explains {}.",
    "host": "A failing machine explains {}.",
}


class Gate(NamedTuple):
    decision: Decision
    reason: str
    waiting: bool = False
    """The answer may yet change, with nothing run again."""
    fails_again: bool = False
    """It is held back only for not having ended well, and a broken test failed in it."""
    blames: Cause | None = None
    """The cause whose failures `reason` counts."""


class Assessment:
    """One run, with the verdict on each failure as known now."""

    def __init__(self, project: Project, run: Run) -> None:
        self._project, self.run, self.store = project, run, project.store_of(run)
        self.rows = {part: self.store.rows_of_part(part) for part in run.parts}
        failures = (failure for part in run.parts for failure in part.failures)
        self.failures = sorted(failures, key=lambda failure: failure.time)
        self.verdict = cache(project.judge.explain)
        self.retried = passed_on_retry(self.rows)
        self.standing = [failure for failure in self.failures if failure not in self.retried]

    def set_aside(self, replaced: Container[Failure]) -> None:
        """Leave out failures whose tests a later attempt ran. It comes before any conclusion."""
        self.standing = [failure for failure in self.standing if failure not in replaced]

    def stands(self, failure: Failure) -> bool:
        return failure in self._standing_set

    @cached_property
    def _standing_set(self) -> set[Failure]:
        return set(self.standing)

    @cached_property
    def verdicts(self) -> dict[Failure, Verdict]:
        return {failure: self.verdict(failure) for failure in self.failures}

    @cached_property
    def waits(self) -> dict[Failure, Failure]:
        """The failures of ranks that only waited, each with the one that it waited for."""
        origins = map(self._project.judge.waited_for, self.failures)
        return {each: its for each, its in zip(self.failures, origins, strict=True) if its}

    @cached_property
    def causes(self) -> Counter[str]:
        """Of the failures that stand."""
        return Counter(self.verdicts[failure].cause for failure in self.standing)

    @cached_property
    def quarantined(self) -> dict[Failure, QuarantineRule]:
        """The failures of tests that a person has put into quarantine."""
        return {failure: rule for failure, rule in self._rules.items() if not rule.keep_out}

    @cached_property
    def _rules(self) -> dict[Failure, QuarantineRule]:
        rule_of = self._project.overrules.quarantine_rule
        rules = ((f, rule_of(f.test.suite, f.test.name, f.test.variant)) for f in self.failures)
        return {failure: rule for failure, rule in rules if rule}

    @cached_property
    def _not_quarantined(self) -> list[Failure]:
        return [each for each in self.standing if each not in self.quarantined]

    @cached_property
    def counted(self) -> Counter[str]:
        """The causes of the failures that stand, and that no person has excused."""
        return Counter(self.verdicts[failure].cause for failure in self._not_quarantined)

    @cached_property
    def outcomes(self) -> dict[str, int]:
        total = np.zeros(len(OUTCOMES), np.int64)
        for rows in self.rows.values():
            total += np.bincount(rows.outcome, minlength=len(OUTCOMES))
        return named_outcomes(total)

    @property
    def state(self) -> RunState:
        if self.standing or self.flaky_from_birth:
            return "red"
        if self.is_running:
            return "running"
        return "green" if self.gate.decision == "pass" else "incomplete"

    @cached_property
    def gate(self) -> Gate:
        """A fault that another run would only repeat comes before any reason to run again."""
        if objection := self._unjudged():
            return Gate("fail", objection)
        if blaming := self._blaming("fail"):
            return blaming
        if objection := self._kept_out() or self._hidden() or self._new_flake() or self._broke():
            return Gate("fail", objection)
        if machines := self._machines():
            return machines._replace(waiting=self.is_running)
        if objection := "It is still running." if self.is_running else self._unfinished():
            if self.standing:
                objection = f"{excuse([self])} {objection}"
            return Gate("rerun", objection, self.is_running, self.counted["broken"] > 0)
        if objection := self._kept_waiting("flaky"):
            return Gate("rerun", objection)
        if objection := self._untested():
            return Gate("fail", objection)
        return Gate("pass", excuse([self]))

    def blamed_on(self, cause: Cause) -> int:
        """Count the failures that the gate holds against the run for this cause."""
        if cause != "unknown":
            return self.counted[cause]
        known = ("change", *EXCUSES, *WORTH_A_RERUN)
        return sum(n for each, n in self.counted.items() if each not in known) - self._lost_jobs

    @property
    def is_running(self) -> bool:
        """Whether a host has yet to end it, and it has sent a result lately."""
        run, silence = self.run, span_seconds(self._project.settings.judge.silence)
        ended = {end.host for end in run.ends.values()}
        return all(end.status == "finished" for end in run.ends.values()) and any(
            part.reported_host not in ended and part.last_time > self._project.clock - silence
            for part in run.parts
        )

    @cached_property
    def flaky_from_birth(self) -> list[Failure]:
        """The failures that were later passed, in tests that the change adds."""
        standing = self._standing_set
        passed = [each for each in self.failures if each not in standing and not each.part.mainline]
        passed = [each for each in passed if each not in self.quarantined]
        new = [each for each in passed if not self._is_known(each.test, each.part)]
        new = [
            each for each in new if not (each in self.waits or self.stands_for_others(each.test))
        ]
        if not new:
            return []
        # On the first day, no test is known.
        part = new[0].part
        tests = even_sample(self.rows[part].test.tolist(), _TESTS_SAMPLED)
        has_history = any(
            each.mainline and each.job == part.job for each in self._project.store.parts
        )
        if not has_history and not any(self._is_known(self.store.tests[t], part) for t in tests):
            return []
        return [each for each in new if self.verdicts[each].cause not in WORTH_A_RERUN]

    def priority(self, failure: Failure) -> tuple[bool, bool, int]:
        """Return a sort key that puts first what the run's author must look at."""
        by_cause = gravity(self.verdicts[failure].cause)
        return failure not in self._standing_set, failure in self.waits, by_cause

    def stands_for_others(self, test: Test) -> bool:
        """Whether it is no test, but a job or a file that failed before its tests could run.

        Runners report such a thing only when it goes wrong or is skipped, so it never passes.
        """
        if test.name == JOB_TEST:
            return True
        histories = self._trusted_rows(test), self.store.rows_of_test(test)
        return all((rows.outcome[rows.tried] == _ERROR).all() for rows in histories)

    def _trusted_rows(self, test: Test) -> Rows:
        known = self._project.store.find_test(test.suite, test.name, test.variant)
        return self._project.judge.renames.rows_of(known) if known else NO_ROWS

    def _is_known(self, test: Test, part: RunPart) -> bool:
        """Return whether mainline has run it, or two other changes have. One may be stacked."""
        rows, changes = self._trusted_rows(test), {part.change_name}
        for each in map(self._project.store.parts.__getitem__, rows.part.tolist()):
            changes.add(each.change_name)
            if each.mainline or len(changes) > 2:
                return True
        return False

    def _new_flake(self) -> str:
        names = (failure.test.name for failure in self.flaky_from_birth)
        name = next(names, "")
        return name and f"The change adds {name}, which failed before it passed."

    def _broke(self) -> str:
        """A breakage is no excuse for the commit that made it."""
        names = (f.test.name for f in self._not_quarantined if self.verdicts[f].starts_here)
        name = next(names, "")
        return name and f"This is the first code on mainline to fail {name} with this error."

    def _unjudged(self) -> str:
        # The causes come first, since explaining a failure may itself raise the error.
        if self.causes and self._project.judge_errors.current:
            failures = _failures(len(self.standing))
            return f"The judge has an internal error, so it cannot excuse {failures}."
        return ""

    def _blaming(self, decision: Decision) -> Gate | None:
        for cause in BLAMED[decision]:
            if count := self.blamed_on(cause):
                return Gate(decision, blame(cause, count), blames=cause)
        return None

    @cached_property
    def _lost_jobs(self) -> int:
        """Count the unexplained deaths of a job that another run would most likely not repeat."""
        jobs = (failure for failure in self.standing if failure.test.name == JOB_TEST)
        return sum(self.verdicts[failure].leans_to_machine for failure in jobs)

    def _kept_out(self) -> str:
        for failure in self.standing:
            rule = self._rules.get(failure)
            if rule and rule.keep_out and self.verdicts[failure].cause in EXCUSES:
                name, author = failure.test.name, rule.made.author
                return f"{name} failed, and {author} keeps it out of quarantine."
        return ""

    def _hidden(self) -> str:
        excused = (
            each.test
            for each in self.standing
            if self.verdicts[each].cause in EXCUSES or each in self.quarantined
        )
        for test in dict.fromkeys(excused):
            if test.name == JOB_TEST:
                return "The job failed outside any test, so tests may not have run."
            if self.stands_for_others(test):
                return f"An error in loading or setting up {test.name} kept tests from running."
        return self._kept_waiting("broken")

    def _kept_waiting(self, cause: str) -> str:
        """An excuse is for one test. The others that failed for waiting on it were never tried."""
        tried = {each.test for each in self.failures if each not in self.waits}
        for failure in self.standing:
            origin = self.waits.get(failure)
            if origin and failure.test not in tried and self.verdicts[failure].cause == cause:
                name = origin.test.name
                return f"Ranks waited for the {cause} test {name}, so later tests were not tried."
        return ""

    def _machines(self) -> Gate | None:
        blaming = self._blaming("rerun")
        if self._lost_jobs and not blaming:
            reason = "The job failed outside any test, and a machine is the likeliest cause."
            return Gate("rerun", reason)
        return blaming

    def _unfinished(self) -> str:
        run = self.run
        statuses = {end.status for end in run.ends.values()}
        if "died" in statuses:
            return "It died before it finished."
        if "cancelled" in statuses:
            return "It was stopped before it finished."
        if run.results < run.expected:
            return f"Only {run.results:,} of its {run.expected:,} results have arrived."
        return "" if run.complete else "It has not reported its end."

    def _untested(self) -> str:
        if not self.outcomes:
            return "It has no results, so nothing was tested."
        if not any(rows.passed.any() for rows in self.rows.values()):
            return "No test passed, so nothing shows that the code works."
        return ""


def blame(cause: Cause, count: int) -> str:
    return _BLAME[cause].format(_failures(count))


def excuse(runs: list[Assessment]) -> str:
    """Say why nothing that failed in these runs counts against the code."""
    if standing := sum(len(run.standing) for run in runs):
        counted = sum((run.counted for run in runs), Counter[str]())
        kinds = " or ".join(cause for cause in EXCUSES if counted[cause])
        excuses = [f"already known to be {kinds}"] if kinds else []
        excuses += ["in quarantine"] if counted.total() < standing else []
        return f"Only tests {' or '.join(excuses)} failed."
    if any(run.failures for run in runs):
        return "Every test that failed passed on a retry."
    return "No test failed."


def gravest_cause(failures: Iterable[tuple[Assessment, Failure]]) -> Cause | None:
    """Return the cause that these go by. One in quarantine counts only if all of them are."""
    causes: dict[bool, set[Cause]] = {False: set(), True: set()}
    for run, failure in failures:
        causes[failure in run.quarantined].add(run.verdict(failure).cause)
    found = causes[False] or causes[True]
    return gravest(found) if found else None


def _failures(count: int) -> str:
    return "1 failure" if count == 1 else f"{count:,} failures"
