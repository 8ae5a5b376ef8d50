"""What red runs have cost: day by day, by cause, and by test, host and error."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple, TypedDict
from weakref import WeakKeyDictionary

from msgspec import Meta, Struct

from whyred.control.days import KEPT_DAYS, Cost, Costs, DayTotals
from whyred.events.outcomes import FAILURES, PASSES
from whyred.events.times import DAY, MINUTE, format_time
from whyred.judge.policy import GRAVEST_FIRST
from whyred.queries.paging import LARGEST_LIMIT
from whyred.queries.shapes import Count
from whyred.slices import paced
from whyred.stages.days.counting import MOST_SUBJECTS
from whyred.stages.project import Project

# The judge waits while a question explains failures, so one explains about this many at most.
_FAILURES_AT_ONCE = 10_000
_FRESH_SECONDS = 10 * MINUTE

Days = Annotated[
    int, Meta(ge=1, description=f"How many days back, with today. At most {KEPT_DAYS}.")
]
_Date = Annotated[str, Meta(description="In UTC.", extra_json_schema={"format": "date"})]
_Sort = Literal["runs", "card_hours", "hours"]


class _Spending(TypedDict):
    runs: int
    failures: int
    hours: float
    card_hours: float


class _CostFields(Struct, gc=False):
    runs: Annotated[Count, Meta(description="The runs that it turned red.")]
    failures: Annotated[Count, Meta(description="Failed attempts, retried or not.")]
    hours: Annotated[float, Meta(description="Spent on retries and on running jobs again.")]
    card_hours: Annotated[float, Meta(description="Those hours, times the cards in use.")]


class CauseCost(_CostFields):
    """A red run counts for the gravest of its causes."""

    cause: str
    share: Annotated[float, Meta(description="Of the red runs.")]


class FlakyTestCost(_CostFields):
    suite: str
    test: str
    variant: str


class SickHostCost(_CostFields):
    host: str


class ErrorCost(_CostFields):
    signature: str
    error: str


class PeriodTotals(Struct, gc=False):
    """The totals from `day` on."""

    day: _Date
    results: Count
    passed: Count
    failed: Count
    skipped: Count
    runs: Count
    red_runs: Annotated[Count, Meta(description="Those with a failure that no retry passed.")]
    hours: float
    card_hours: float
    causes: list[CauseCost]


class CostReport(Struct):
    last_day: _Date
    sort: _Sort
    total: PeriodTotals
    days: Annotated[list[PeriodTotals], Meta(description="Oldest first, without the empty ones.")]
    tests: list[FlakyTestCost]
    hosts: list[SickHostCost]
    errors: list[ErrorCost]
    more: Annotated[bool, Meta(description="Whether `limit` cut any list short.")]
    at_least: Annotated[
        bool,
        Meta(description=f"A day kept only its {MOST_SUBJECTS} dearest tests, hosts or errors."),
    ]
    uncounted_days: Annotated[Count, Meta(description="Left out as yet. Ask again for them.")]


def get_cost(
    project: Project,
    *,
    days: Days = 30,
    sort: _Sort = "runs",
    limit: Annotated[int, Meta(ge=1, description="Of each kind.")] = 10,
) -> CostReport:
    """Red runs by cause and day, and the flaky tests, sick hosts and errors that cost the most."""
    last_day = int(project.clock // DAY) or project.closed_days.newest(project.name)
    first_day, limit = first_of(last_day, days), min(limit, LARGEST_LIMIT)
    by_day = project.closed_days.of(project.name, first_day)
    open_days, uncounted = _OPEN_DAYS.setdefault(project, _OpenDays()).since(project, first_day)
    for day, totals in open_days.items():
        if totals.results >= by_day.get(day, totals).results:
            by_day[day] = totals
    daily = [by_day[day] for day in sorted(by_day)]
    texts = {key[0]: key[1] for totals in daily for key, _ in totals.errors}
    tests = _ranked((each.tests for each in daily), sort)
    hosts = _ranked((each.hosts for each in daily), sort)
    errors = _ranked(([(key[:1], cost) for key, cost in each.errors] for each in daily), sort)
    return CostReport(
        last_day=_date(last_day),
        sort=sort,
        total=_describe(first_day, daily),
        days=[_describe(day, [by_day[day]]) for day in sorted(by_day)],
        tests=[
            FlakyTestCost(suite=suite, test=test, variant=variant, **_spending(cost))
            for (suite, test, variant), cost in tests[:limit]
        ],
        hosts=[SickHostCost(host=host, **_spending(cost)) for (host,), cost in hosts[:limit]],
        errors=[
            ErrorCost(signature=signature, error=texts[signature], **_spending(cost))
            for (signature,), cost in errors[:limit]
        ],
        more=max(map(len, (tests, hosts, errors))) > limit,
        at_least=any(each.is_cut for each in daily),
        uncounted_days=uncounted,
    )


def first_of(last_day: int, days: int) -> int:
    return max(last_day + 1 - min(days, KEPT_DAYS), 0)


class _CountedDay(NamedTuple):
    totals: DayTotals
    clock: float
    judged: int


@dataclass
class _OpenDays:
    """The totals of the days in the windows, as last counted. Hindsight may change any of them."""

    counted: dict[int, _CountedDay] = field(default_factory=dict)

    def since(self, project: Project, first_day: int) -> tuple[dict[int, DayTotals], int]:
        """Count some days, for the first time or again. Also returns how many never were."""
        counter, judged = project.day_counter(), project.backlog.judged
        self.counted = {day: self.counted[day] for day in counter.days if day in self.counted}
        days = [day for day in reversed(counter.days) if day >= first_day]
        stale = [day for day in days if day in self.counted and self.counted[day].judged != judged]
        if sum(map(counter.failures_in, stale)) > _FAILURES_AT_ONCE:
            by_age = sorted(stale, key=lambda day: self.counted[day].clock)
            stale = [d for d in by_age if project.clock - self.counted[d].clock > _FRESH_SECONDS]
        left = _FAILURES_AT_ONCE
        for day in [*(day for day in days if day not in self.counted), *stale]:
            if left >= 0:
                self.counted[day] = _CountedDay(counter.totals(day), project.clock, judged)
                left -= counter.failures_in(day)
        known = {day: self.counted[day].totals for day in days if day in self.counted}
        return known, len(days) - len(known)


# Begun at a project's first such question, and gone with the project.
_OPEN_DAYS: WeakKeyDictionary[Project, _OpenDays] = WeakKeyDictionary()


def _summed(lists: Iterable[Costs]) -> dict[tuple[str, ...], Cost]:
    sums: dict[tuple[str, ...], Cost] = defaultdict(Cost)
    for costs in paced(lists):
        for key, cost in costs:
            sums[key].add(cost)
    return sums


def _ranked(lists: Iterable[Costs], sort: _Sort) -> Costs:
    def place(entry: tuple[tuple[str, ...], Cost]) -> tuple[object, ...]:
        key, cost = entry
        return -getattr(cost, sort), -cost.runs, -cost.hours, -cost.failures, key

    return sorted(_summed(lists).items(), key=place)


def _spending(cost: Cost) -> _Spending:
    hours, card_hours = round(cost.hours, 6), round(cost.card_hours, 6)
    return _Spending(runs=cost.runs, failures=cost.failures, hours=hours, card_hours=card_hours)


def _describe(day: int, daily: list[DayTotals]) -> PeriodTotals:
    outcomes = sum((Counter(each.outcomes) for each in daily), Counter[str]())
    passed, failed = (sum(outcomes[name] for name in names) for names in (PASSES, FAILURES))
    by_cause, whole = _summed(each.causes for each in daily), Cost()
    for cost in by_cause.values():
        whole.add(cost)
    spending = _spending(whole)
    return PeriodTotals(
        day=_date(day),
        results=outcomes.total(),
        passed=passed,
        failed=failed,
        skipped=outcomes.total() - passed - failed,
        runs=sum(each.runs for each in daily),
        red_runs=whole.runs,
        hours=spending["hours"],
        card_hours=spending["card_hours"],
        causes=[
            CauseCost(cause=cause, share=own.runs / max(whole.runs, 1), **_spending(own))
            for cause in GRAVEST_FIRST
            if (own := by_cause.get((cause,)))
        ],
    )


def _date(day: int) -> str:
    return format_time(day * DAY)[:10]
