"""The tests whose failures should not fail a job."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from whyred.control.records import QuarantineRule
from whyred.events.finding import Finding
from whyred.events.outcomes import JOB_TEST
from whyred.events.times import format_time
from whyred.judge.findings.evidence import signatures
from whyred.judge.findings.excuses import applies, known_signatures
from whyred.judge.policy import EXCUSES
from whyred.queries.shapes import OverruleNote, Timestamp, name_of, note_on, test_named_in
from whyred.stages.project import Project

_TestName = tuple[str, str, str]
_BrokenOn = Annotated[str, Meta(description="Leave out what is broken elsewhere.")]


class QuarantinedTest(Struct, kw_only=True):
    """A test, and the finding against it. `branch` and `platform` say where it is broken.

    One that a person has listed has an `overrule`, and no `finding`. All its errors are excused.
    """

    suite: str
    test: str
    branch: str | UnsetType = UNSET
    platform: str | UnsetType = UNSET
    variant: str
    kind: str
    finding: str
    since: Timestamp
    summary: str
    signatures: Annotated[list[str], Meta(description="Only these errors of it are excused.")]
    overrule: OverruleNote | UnsetType = UNSET


class QuarantineList(Struct):
    tests: list[QuarantinedTest]
    kept_out: list[QuarantinedTest]


def get_quarantine_list(
    project: Project, *, branch: _BrokenOn = "", platform: _BrokenOn = ""
) -> QuarantineList:
    """The tests whose failures should not fail a job."""
    if project.judge_errors.current:
        # Like the gate, it excuses nothing while the judge is failing.
        return QuarantineList([], [])
    findings = project.findings.open_findings("test_flaky")
    if project.settings.advice.quarantine_broken:
        findings += project.findings.open_findings("test_broken")
    by_test: dict[_TestName, QuarantinedTest] = {}
    for finding in findings:
        if applies(finding, branch, platform) and finding.subject["test"] != JOB_TEST:
            known = known_signatures(finding, project.store)
            for name in _names_in(project, finding):
                listed = by_test.setdefault(name, _describe_quarantined(finding, name))
                listed.signatures = sorted({*listed.signatures, *known})
    _take_out_corrected(project, by_test)
    kept_out = []
    for name, rule in _overruled_tests(project):
        by_test.pop(name, None)
        if rule.keep_out:
            kept_out.append(_describe_overruled(project, name, rule))
        else:
            by_test[name] = _describe_overruled(project, name, rule)
    return QuarantineList([by_test[name] for name in sorted(by_test)], kept_out)


def _take_out_corrected(project: Project, by_test: dict[_TestName, QuarantinedTest]) -> None:
    """An error is no longer excused once a person has given it another cause."""
    causes = {
        (each.suite, each.test, signature): each.cause
        for each in project.overrules.corrections
        for signature in each.signatures
    }
    for (suite, test, _), listed in by_test.items() if causes else ():
        own = ((each, causes.get((suite, test, each))) for each in listed.signatures)
        listed.signatures = [each for each, cause in own if cause in (None, *EXCUSES)]


def _overruled_tests(project: Project) -> Iterator[tuple[_TestName, QuarantineRule]]:
    """Yield each variant that a rule is about, since a runner looks for its own."""
    rules = project.overrules.quarantine
    known = (name_of(each) for each in project.store.tests) if rules else ()
    names = {name for name in known if name[:2] in rules}
    ran = {name[:2] for name in names}
    for key, own in rules.items():
        names |= {(*key, r.variant or "") for r in own if r.variant is not None or key not in ran}
    for name in sorted(names):
        if rule := project.overrules.quarantine_rule(*name):
            yield name, rule


def _describe_overruled(project: Project, name: _TestName, rule: QuarantineRule) -> QuarantinedTest:
    test, made = project.store.find_test(*name), rule.made
    action = "Kept out of quarantine" if rule.keep_out else "Quarantined"
    return QuarantinedTest(
        suite=name[0],
        test=name[1],
        variant=name[2],
        # For runners that know no overrules, and excuse only what is listed.
        signatures=sorted(signatures(test.failures)) if test and not rule.keep_out else [],
        kind="overrule",
        finding="",
        since=format_time(made.time),
        summary=f"{action} by {made.author}: {made.reason}",
        overrule=note_on(rule),
    )


def _names_in(project: Project, finding: Finding) -> list[_TestName]:
    """Return all names of its test. Changes run a renamed test under either, for a while."""
    test = project.store.find_test(*test_named_in(finding))
    names = project.judge.renames.names_of(test) if test else ()
    return [(each.suite, each.name, each.variant) for each in names] or [test_named_in(finding)]


def _describe_quarantined(finding: Finding, name: _TestName) -> QuarantinedTest:
    suite, test, variant = name
    return QuarantinedTest(
        suite=suite,
        test=test,
        branch=finding.subject.get("branch", UNSET),
        platform=finding.subject.get("platform", UNSET),
        variant=variant,
        signatures=[],
        kind=finding.kind,
        finding=finding.id,
        since=format_time(finding.since),
        summary=finding.summary,
    )
