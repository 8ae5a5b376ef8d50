"""The windows of the projects that one process owns, as a bounded number of series."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from whyred.events.outcomes import OUTCOMES
from whyred.metrics import catalogue
from whyred.metrics.exposition import Exposition, labels
from whyred.metrics.machines import Machines, WorstCards, WorstHosts, WorstPlatforms
from whyred.metrics.worst_errors import WorstErrors
from whyred.metrics.worst_tests import WorstTests
from whyred.settings.alerting import Alerting
from whyred.stages.judge import JudgeStage
from whyred.stages.project import Project


class Ranked(Protocol):
    """One project's subjects of one sort, which it can export worst first."""

    def __len__(self) -> int: ...

    def add_worst(self, count: int, out: Exposition) -> None: ...


def expose_windows(stages: Iterable[JudgeStage], alerting: Alerting, survey: bool = True) -> bytes:
    """With `survey` it runs the judges, so no review may be paused meanwhile."""
    out = Exposition()
    projects = []
    for stage in stages:
        for project in stage.projects.values():
            _add_totals(project, stage, out)
            if survey:
                project.judge.survey(project.clock)
            if not project.damaged:
                projects.append(project)
                _add_windows(project, out)
    fleets = [Machines(project) for project in projects]
    sorts: dict[str, tuple[int, Sequence[Ranked]]] = {
        "test": (alerting.max_tests, [WorstTests(project) for project in projects]),
        "error": (alerting.max_errors, [WorstErrors(project) for project in projects]),
        "host": (alerting.max_hosts, [WorstHosts(fleet) for fleet in fleets]),
        "card": (alerting.max_cards, [WorstCards(fleet) for fleet in fleets]),
        "platform": (alerting.max_platforms, [WorstPlatforms(fleet) for fleet in fleets]),
    }
    for sort, (cap, rankings) in sorts.items():
        shares = fair_shares([len(ranked) for ranked in rankings], cap)
        for project, ranked, share in zip(projects, rankings, shares, strict=True):
            ranked.add_worst(share, out)
            keys = labels(project=project.name, subject=sort)
            out.add(catalogue.CAPPED_SUBJECTS, keys, len(ranked) - share)
    return out.encode()


def fair_shares(wants: Sequence[int], cap: int) -> list[int]:
    """Equal shares of the cap; what one does not want goes to the others."""
    shares = [0] * len(wants)
    for served, place in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        shares[place] = min(wants[place], cap // (len(wants) - served))
        cap -= shares[place]
    return shares


def _add_totals(project: Project, stage: JudgeStage, out: Exposition) -> None:
    keys = labels(project=project.name)
    totals, errors = project.totals, project.judge_errors
    outcomes = totals.outcomes
    for outcome in OUTCOMES:
        out.add(catalogue.RESULTS, f'{keys},outcome="{outcome}"', outcomes.get(outcome, 0))
    out.add(catalogue.DUPLICATES, keys, totals.duplicates)
    out.add(catalogue.LATE, keys, totals.late)
    out.add(catalogue.LAST_HEARD, keys, stage.heard[project.name])
    out.add(catalogue.JUDGE_LAG, keys, round(project.backlog.lag(stage.now), 3))
    out.add(catalogue.JUDGE_STOPPED, keys, len(errors.current))
    for component, count in errors.counts.items():
        out.add(catalogue.JUDGE_ERRORS, f'{keys},component="{component}"', count)


def _add_windows(project: Project, out: Exposition) -> None:
    keys, tallies = labels(project=project.name), project.tallies
    out.add(catalogue.PROJECT_TESTS, keys, len(project.store.tests))
    out.add(catalogue.PROJECT_HOSTS, keys, len(project.store.hosts))
    for window in tallies.windows:
        outcomes = tallies.outcomes(window)
        for outcome in OUTCOMES:
            series = f'{keys},window="{window.name}",outcome="{outcome}"'
            out.add(catalogue.PROJECT_RESULTS, series, outcomes.get(outcome, 0))
