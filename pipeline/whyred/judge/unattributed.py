"""The cause of a failure that no fault claims: a flake, or the first sign of something else."""

from itertools import dropwhile

from whyred.events.finding import Cause, Verdict
from whyred.judge.attribution import Rank
from whyred.judge.concentration import loyalty
from whyred.judge.detectors.change import fails_everything
from whyred.judge.detectors.outage import is_hit
from whyred.judge.findings.evidence import count, percent
from whyred.judge.state import Case
from whyred.judge.stats import binomial_surprise
from whyred.store.entities import Failure, Leg

_READ = 24
# A change is more likely than a flake to be behind a lone failure of a steadier test than this.
_LEAST_FLAKY = 0.004
_UNLIKELY = 0.05


def explain_loose(case: Case, failure: Failure) -> Verdict:
    known = bool(case.book.episodes(_kind(failure), failure.test.subject))
    if not known and (suspected := suspected_host(case, failure) or only_here(case, failure)):
        return suspected
    known = known and _passes_too(case, failure)
    verdict = (_on_mainline if failure.leg.mainline else _in_change)(case, failure, known)
    if verdict.cause == "flaky" and not known and is_abnormal(case, failure):
        failures = count(len(failure.leg.failures), "failure")
        return Verdict(
            "unknown", f"Its run has {failures}, too many for flakes, and no known cause."
        )
    return verdict


def _on_mainline(case: Case, failure: Failure, known: bool) -> Verdict:
    if known:
        return _flaky(case, failure)
    others = _flakes_apart_from(case, failure)
    if failure.outcome != "crash" and case.passed_on_same_code(failure):
        if others or not _has_company(case, failure):
            return Verdict("flaky", "It also passed on the same code, and no host is to blame.")
    elif twins := _failures_on(case, failure, failure.leg.commit):
        hosts = len({failure.leg.host, *(twin.leg.host for twin in twins)})
        if hosts > 1 and not others:
            commit = failure.leg.commit[:12]
            return Verdict("broken", f"It failed on {hosts} hosts at mainline commit {commit}.")
    elif _flakes_often(case, others, case.rates.usual(failure.test, without=1)):
        return _flaky(case, failure)
    if failure.outcome == "crash":
        return Verdict(
            "unknown", "It killed its worker, and there is too little evidence to say why."
        )
    flakes, trials = case.rates.counts(failure.test)
    return Verdict(
        "unknown", f"It failed {flakes:,} of {count(trials, 'time')}: too little evidence to say."
    )


def _in_change(case: Case, failure: Failure, known: bool) -> Verdict:
    test, name = failure.test, failure.leg.change_name
    own = case.claims.left_for(Rank.NOBODY, case.record.in_change(name, test))
    rate = case.rates.usual(test, without=len(own))
    if known or _flakes_often(case, _flakes_apart_from(case, failure), rate):
        return _flaky_in_change(case, failure, own, rate)
    flakes, trials = case.rates.counts(test)
    if case.passed_on_same_code(failure):
        return Verdict(
            "unknown",
            "It also passed on this code, but is not known to be flaky without this change.",
        )
    if _failures_on(case, failure, failure.leg.base):
        base = failure.leg.base[:12]
        return Verdict("broken", f"It also fails on {base}, the commit under this change.")
    passes = trials - flakes
    if rate >= 2 * _LEAST_FLAKY and passes and case.rates.mean >= _LEAST_FLAKY:
        return Verdict(
            "unknown",
            f"It is not known to be flaky, but {percent(case.rates.mean)} of this suite's results "
            "fail for no known reason.",
        )
    if not passes and flakes > len(own):
        return Verdict("unknown", f"It has failed all {flakes:,} times, with this change or not.")
    record = f"has passed {count(passes, 'time')} before" if passes else "is new"
    return Verdict("change", f"It {record}, and fails with change {name} on a healthy host.")


def _flaky_in_change(case: Case, failure: Failure, own: list[Failure], rate: float) -> Verdict:
    """A flaky test is excused only while it fails about as often as it does without the change."""
    test, leg = failure.test, failure.leg
    if len(own) == 1 and (rate >= _LEAST_FLAKY or case.passed_on_same_code(failure)):
        return _flaky(case, failure)
    here = [f for f in own if f.leg.commit == leg.commit and f.leg.platform == leg.platform]
    if case.passed_on_same_code(failure):
        legs = case.ledger.changes[leg.change_name]
        trials = len(own) + case.record.passes_in(test, legs).total()
        if len(own) < 3 or binomial_surprise(len(own), trials, rate) < case.proof - 2:
            return _flaky(case, failure)
    else:
        commits = {each.leg.commit for each in own}
        legs = [each for each in case.ledger.changes[leg.change_name] if each.commit in commits]
        passes = case.record.passes_in(test, legs).total()
        trials, repeats = len(own) + passes, len(here) if passes else len(own)
        if repeats < 3 and rate ** (repeats - 1) >= _UNLIKELY and rate >= _LEAST_FLAKY:
            return _flaky(case, failure)
    return Verdict(
        "unknown",
        f"It is flaky ({percent(rate)}), but failed {len(own):,} of {count(trials, 'time')} "
        "with this change, which may have made it worse.",
    )


def _kind(failure: Failure) -> str:
    return "test_crashing" if failure.outcome == "crash" else "test_flaky"


def _passes_too(case: Case, failure: Failure) -> bool:
    """A test that crashes is flaky only if it does so again and again, and mostly passes."""
    flakes, trials = case.rates.counts(failure.test)
    return failure.outcome != "crash" or 3 <= flakes <= trials / 2


def _flaky(case: Case, failure: Failure) -> Verdict:
    flakes, trials = case.rates.counts(failure.test)
    return Verdict(
        "flaky",
        f"The test is flaky: it failed {flakes:,} of {trials:,} times ({percent(flakes / trials)}) "
        "with no host, change or outage to blame.",
        case.docket.finding_id(_kind(failure), failure.test.subject, failure.time),
    )


def _flakes_apart_from(case: Case, failure: Failure) -> list[Failure]:
    """The test's loose failures on other code, where no change can have caused them."""
    leg = failure.leg
    return [
        other
        for other in case.claims.left_for(Rank.NOBODY, failure.test.failures[-_READ:])
        if other.leg.run is not leg.run
        and (other.leg.change_name or other.leg.commit or None) != (leg.change_name or leg.commit)
        and (other.leg.mainline or case.record.passed_on_retry(other))
    ]


def _flakes_often(case: Case, others: list[Failure], rate: float) -> bool:
    """Whether it looks flaky, though there is too little evidence for a finding."""
    if rate < _LEAST_FLAKY or len({other.leg.run for other in others}) < 2:
        return False
    return any(map(case.passed_on_same_code, others))


def _has_company(case: Case, failure: Failure) -> bool:
    """Whether another steady test failed in its leg, which hints at a cause that they share."""
    return any(
        other.test is not failure.test and case.rates.usual(other.test, without=1) < _LEAST_FLAKY
        for other in case.claims.left_for(Rank.NOBODY, failure.leg.failures[:_READ])
    )


def _failures_on(case: Case, failure: Failure, commit: str) -> list[Failure]:
    """The test's loose failures in other mainline runs of a commit, if it never passed there."""
    found = [
        other
        for other in case.claims.left_for(Rank.NOBODY, failure.test.failures[-_READ:])
        if commit and other.leg.mainline and other.leg.commit == commit and other is not failure
    ]
    legs = case.lineage.legs_of(commit, like=failure.leg) if found else []
    return [] if case.record.passes_in(failure.test, legs) else found


_AROUND = 2  # legs of the host on either side
_FLEET_AROUND = 8


def suspected_host(case: Case, failure: Failure) -> Verdict | None:
    """If the host's neighbouring runs failed unusually too, and the code is not under suspicion."""
    leg = failure.leg
    if leg not in case.red:
        return None
    around = case.timeline.since(leg.first_time, leg.host, earlier=_AROUND)[: 2 * _AROUND + 1]
    red = [
        other
        for other in around
        if other in case.red and other.run is not leg.run and _is_outside_its_change(leg, other)
    ]
    if not red or case.red[leg] + sum(case.red[other] for other in red) < case.proof:
        return None
    if not leg.mainline and not case.passed_on_same_code(failure):
        return None
    peers = case.timeline.since(red[0].first_time)[:40]
    if all(peer in case.red for peer in peers if peer.host is not leg.host):
        return None
    return Verdict(
        "host",
        f"Host {leg.host.name} is suspect: tests that usually pass failed in {len(red) + 1} of "
        f"{len(around)} of its runs around this one.",
    )


def suspected_outage(case: Case, leg: Leg) -> Verdict | None:
    """If most runs around it fail in bulk too, and on other hosts the code is seen to pass.

    A change's own runs cannot clear it, since it may have made everything flaky.
    """
    around = case.timeline.since(leg.first_time, earlier=_FLEET_AROUND)[: 2 * _FLEET_AROUND]
    around = list(dropwhile(lambda other: not is_hit(case, other), around))
    hit = [other for other in around if is_hit(case, other)]
    hosts = {other.host for other in hit}
    if len(hosts) < 3 or 3 * len(hit) < 2 * len(around) or fails_everything(case, leg):
        return None
    if not any(
        other.host is not leg.host
        and _is_outside_its_change(leg, other)
        and case.code_is_cleared(other.failures)
        for other in hit
    ):
        return None
    return Verdict(
        "fleet",
        f"An outage is suspected: {len(hit)} runs on {len(hosts)} hosts failed in bulk around this "
        "time, in tests that also pass on the same code.",
    )


def only_here(case: Case, failure: Failure) -> Verdict | None:
    """If the test's failures keep to this host, though others run it."""
    host = failure.leg.host
    surprise = loyalty(case, failure.test, host) or 0
    if surprise < case.proof / 2:
        return None
    cause: Cause = "host" if surprise >= case.proof else "unknown"
    return Verdict(cause, f"Its failures keep to {host.name}, and it passes on other hosts.")


def is_abnormal(case: Case, failure: Failure) -> bool:
    """Whether its run failed far more than the tests' usual rates allow."""
    return case.red.get(failure.leg, 0) >= case.proof


def _is_outside_its_change(leg: Leg, other: Leg) -> bool:
    return other.mainline or other.change_name != leg.change_name
