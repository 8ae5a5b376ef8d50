"""Which runs of a push later attempts have replaced, and for which tests.

Runs of one job in one attempt of a build are legs that the CI system does not tell apart. So a
later attempt replaces one of them only if it cannot have been another leg that ran again.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import islice
from statistics import median

from whyred.events.job_runs import is_job_only
from whyred.queries.builds.expected import JobKey, attempt_of, job_of
from whyred.queries.builds.pushes import PartGroup
from whyred.queries.gate import Assessment
from whyred.stages.project import Project
from whyred.store.entities import Failure, Run, RunPart, Test

_NEARLY_ALL = 0.9  # of a job's usual number of tests
_RUNS_COMPARED, _RUNS_SEARCHED = 5, 20_000


class _BuildAttempt(PartGroup):
    """The runs of one job in one attempt of a build, with the tests that each ran."""

    def __init__(self, runs: dict[Assessment, list[RunPart]]) -> None:
        super().__init__([part for own in runs.values() for part in own])
        self.tests = {each: _tests_run(each, parts) for each, parts in runs.items()}
        self.times_run = Counter(test for tests in self.tests.values() for test in tests)

    @cached_property
    def cut_short(self) -> set[Assessment]:
        """Those that did not finish, or in which a job or a file failed to start."""
        return {
            each
            for each in self.tests
            if not each.run.complete or any(map(each.stands_for_others, _failed_tests(each)))
        }

    def is_before(self, other: "_BuildAttempt") -> bool:
        own, its = self.parts[0], other.parts[0]
        if not own.build or own.build != its.build:
            return self.precedes(other)
        if own.job_attempt is None or its.job_attempt is None:
            return False
        return own.job_attempt < its.job_attempt


def deciding_runs(project: Project, runs: Iterable[Run], legs: Counter[JobKey]) -> list[Assessment]:
    """Assess the runs, less what later attempts replaced. `legs` has each job's usual number."""
    assessments = [Assessment(project, run) for run in runs]
    by_job: dict[JobKey, dict[Hashable, dict[Assessment, list[RunPart]]]] = {}
    for each in assessments:
        for part in each.run.parts:
            attempts = by_job.setdefault(job_of(part), defaultdict(dict))
            attempts[attempt_of(part)].setdefault(each, []).append(part)
    replaced: set[Failure] = set()
    kept: set[Assessment] = set()
    for job, attempts in by_job.items():
        groups = list(map(_BuildAttempt, attempts.values()))
        for group in groups:
            later = [other for other in reversed(groups) if group.is_before(other)]
            for each, tests in group.tests.items():
                again = _run_again(each, group, later, legs[job])
                failures = (f for f in each.standing if job_of(f.part) == job)
                real = [f for f in failures if not each.stands_for_others(f.test)]
                replaced.update(failure for failure in real if failure.test.id in again)
                if each not in group.cut_short:
                    is_replaced = bool(tests) and tests <= again
                else:
                    is_replaced = _is_finished(project, each, group, later, legs[job])
                if not is_replaced:
                    kept.add(each)
    for each in assessments:
        each.set_aside(replaced)
    return [each for each in assessments if each in kept or each.flaky_from_birth]


def has_unnamed_legs(runs: Iterable[Run], run: Run) -> bool:
    """Return whether another run shares its job and its attempt of the build."""
    own = {(job_of(part), attempt_of(part)) for part in run.parts}
    others = (part for each in runs if each is not run for part in each.parts)
    return any((job_of(part), attempt_of(part)) in own for part in others)


def _failed_tests(assessment: Assessment) -> Iterable[Test]:
    return dict.fromkeys(failure.test for failure in assessment.standing)


def _tests_run(assessment: Assessment, parts: list[RunPart]) -> set[int]:
    rows = (assessment.rows[part] for part in parts)
    ran = {test for each in rows for test in each.test[each.tried].tolist()}
    return ran - {
        test.id for test in _failed_tests(assessment) if assessment.stands_for_others(test)
    }


def _run_again(
    run: Assessment, group: _BuildAttempt, later: list[_BuildAttempt], legs: int
) -> set[int]:
    """Return the run's tests that a later attempt has run on every leg that may be this one."""
    legs = max(legs, len(group.tests))
    # A leg that stopped early, or never reported, may have had any test still to run.
    all_seen = len(group.tests) == legs and group.cut_short <= {run}
    left = set(group.tests[run])
    for other in later:
        if left and (all_seen or len(other.tests) >= legs):
            left = {test for test in left if other.times_run[test] < group.times_run[test]}
    return group.tests[run] - left


def _is_finished(
    project: Project, run: Assessment, group: _BuildAttempt, later: list[_BuildAttempt], legs: int
) -> bool:
    """Return whether a later attempt did all that a run which was cut short should have done."""
    tests, part = group.tests[run], group.parts[0]
    for other in later:
        all_again = len(other.tests) >= max(legs, len(group.tests))
        if other.cut_short or not (tests or all_again):
            continue
        if _run_again(run, group, [other], legs) != tests:
            continue
        size = max(len(its) for its in other.tests.values() if its & tests or not tests)
        usual = _usual_size(project, part)
        is_same_build = part.build == other.parts[0].build != ""
        if usual and size >= _NEARLY_ALL * usual:
            return True
        # Running just the failed tests again gives no more tests than there were.
        has_more = size > len(tests) or not any(f.test.id in tests for f in run.failures)
        if (has_more and is_same_build) or (size > len(tests) and not usual):
            return True
    return False


def _usual_size(project: Project, part: RunPart) -> float:
    """Return how many tests the job's latest whole runs of other code had, or else 0."""
    store, sizes = project.store, []
    for run in islice(reversed(store.runs.values()), _RUNS_SEARCHED):
        own = [p for p in run.parts if job_of(p) == job_of(part) and p.commit != part.commit]
        is_clean = not any(each.failures for each in own)
        if own and run.complete and is_clean and not is_job_only(run.name):
            rows = map(store.rows_of_part, own)
            sizes.append(len({test for each in rows for test in each.test[each.passed].tolist()}))
            if len(sizes) == _RUNS_COMPARED:
                break
    return median(sizes or [0])
