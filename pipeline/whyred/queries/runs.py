"""Recent runs, and one run with the cause of each failure."""

from itertools import islice

from whyred.events.errors import NotFoundError
from whyred.events.finding import Json
from whyred.events.limits import COUNT
from whyred.queries import shapes
from whyred.queries.gate import Assessment
from whyred.queries.neighbours import Neighbours
from whyred.queries.parameters import Page, Parameters, quoted
from whyred.stages.project import Project
from whyred.store.entities import Run

MOST_NEIGHBOURHOODS = 50


def runs(project: Project, parameters: Parameters) -> Json:
    """The last to begin arriving comes first."""
    page, known = parameters.page(), project.store.runs
    shown = islice(reversed(known.values()), page.span.start, page.span.stop)
    return {**page.describe(len(known)), "runs": [shapes.outline_run(each) for each in shown]}


def run(project: Project, parameters: Parameters) -> Json:
    name = parameters.required("run")
    if name not in project.store.runs:
        raise NotFoundError(f"no window has the run {quoted(name)}")
    with_neighbours = parameters.choice("neighbours", ("false", "true")) == "true"
    page = parameters.page(COUNT)
    if with_neighbours:
        page = page._replace(limit=min(page.limit, MOST_NEIGHBOURHOODS))
    assessment = Assessment(project, project.store.runs[name])
    return describe_assessment(project, assessment, page, with_neighbours=with_neighbours)


def describe_assessment(
    project: Project, assessment: Assessment, page: Page, *, with_neighbours: bool = False
) -> Json:
    """The page is of its failures: the gravest first, and those that passed on a retry last."""
    shown = sorted(assessment.failures, key=assessment.mildness)[page.span]
    neighbours = Neighbours(project.store)
    failures = [
        {
            **shapes.describe_failure(failure, assessment.verdicts[failure]),
            "passed_on_retry": failure in assessment.retried,
            **(neighbours.of(failure) if with_neighbours else {}),
        }
        for failure in shown
    ]
    cited = {verdict.finding for verdict in assessment.verdicts.values()}
    findings = project.findings.by_id
    return {
        **shapes.outline_run(assessment.run),
        "expected": assessment.run.expected,
        "settled": _is_settled(assessment.run),
        "state": assessment.state,
        "gate": assessment.gate._asdict(),
        "outcomes": assessment.outcomes,
        "causes": dict(assessment.causes.most_common()),
        "findings": shapes.listed(findings[key] for key in cited if key and key in findings),
        **page.describe(len(assessment.failures)),
        "failures": failures,
    }


def _is_settled(run: Run) -> bool:
    """It has ended, well or badly, and all that it sent has arrived."""
    closed = {end.host for end in run.ends.values()}
    ended = bool(closed) and all(part.reported_host in closed for part in run.parts)
    return ended and run.results >= run.expected
