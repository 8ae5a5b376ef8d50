"""The cause of a failure that no detector has taken: a flake, or a fault not yet proven."""

from itertools import dropwhile

from whyred.events.finding import Cause, Verdict
from whyred.judge.attribution import Rank
from whyred.judge.concentration import concentration
from whyred.judge.detectors.change import fails_everything
from whyred.judge.detectors.outage import is_hit
from whyred.judge.findings.evidence import count, percent
from whyred.judge.state import JudgeState
from whyred.judge.stats import binomial_surprise
from whyred.store.entities import Failure, RunPart

_READ = 24
# A change is more likely than a flake to be behind a lone failure of a steadier test than this.
_LEAST_FLAKY = 0.004
_UNLIKELY = 0.05
_AROUND = 2  # parts of the host on either side
_FLEET_AROUND = 8


def explain_unattributed(state: JudgeState, failure: Failure) -> Verdict:
    """Return the likeliest cause that is safe to give, or `unknown`."""
    known = bool(state.findings.episodes(_kind(failure), failure.test.subject))
    if not known and (suspected := suspected_host(state, failure) or only_here(state, failure)):
        return suspected
    known = known and _passes_too(state, failure)
    verdict = (_on_mainline if failure.part.mainline else _in_change)(state, failure, known)
    if verdict.cause == "flaky" and not known and is_abnormal(state, failure):
        failures = count(len(failure.part.failures), "failure")
        return Verdict(
            "unknown", f"Its run has {failures}, too many for flakes, and no known cause."
        )
    return verdict


def _on_mainline(state: JudgeState, failure: Failure, known: bool) -> Verdict:
    if known:
        return _flaky(state, failure)
    others = _flakes_apart_from(state, failure)
    if failure.outcome != "crash" and state.passed_on_same_code(failure):
        if others or not _has_company(state, failure):
            return Verdict("flaky", "It also passed on the same code, and no host is to blame.")
    elif twins := _failures_on(state, failure, failure.part.commit):
        hosts = len({failure.part.host, *(twin.part.host for twin in twins)})
        if hosts > 1 and not others:
            commit = failure.part.commit[:12]
            return Verdict("broken", f"It failed on {hosts} hosts at mainline commit {commit}.")
    elif _flakes_often(state, others, state.rates.usual(failure.test, without=1)):
        return _flaky(state, failure)
    if failure.outcome == "crash":
        return Verdict(
            "unknown", "It killed its worker, and there is too little evidence to say why."
        )
    flakes, trials = state.rates.counts(failure.test)
    return Verdict(
        "unknown", f"It failed {flakes:,} of {count(trials, 'time')}: too little evidence to say."
    )


def _in_change(state: JudgeState, failure: Failure, known: bool) -> Verdict:
    test, name = failure.test, failure.part.change_name
    own = state.blames.left_for(Rank.NOBODY, state.indexes.in_change(name, test))
    rate = state.rates.usual(test, without=len(own))
    if known or _flakes_often(state, _flakes_apart_from(state, failure), rate):
        return _flaky_in_change(state, failure, own, rate)
    flakes, trials = state.rates.counts(test)
    if state.passed_on_same_code(failure):
        return Verdict(
            "unknown",
            "It also passed on this code, but is not known to be flaky without this change.",
        )
    if _failures_on(state, failure, failure.part.base):
        base = failure.part.base[:12]
        return Verdict("broken", f"It also fails on {base}, the commit under this change.")
    passes = trials - flakes
    if rate >= 2 * _LEAST_FLAKY and passes and state.rates.mean >= _LEAST_FLAKY:
        return Verdict(
            "unknown",
            f"It is not known to be flaky, but {percent(state.rates.mean)} of this suite's results "
            "fail for no known reason.",
        )
    if not passes and flakes > len(own):
        return Verdict("unknown", f"It has failed all {flakes:,} times, with this change or not.")
    record = f"has passed {count(passes, 'time')} before" if passes else "is new"
    return Verdict("change", f"It {record}, and fails with change {name} on a healthy host.")


def _flaky_in_change(
    state: JudgeState, failure: Failure, own: list[Failure], rate: float
) -> Verdict:
    """A flaky test is excused only while it fails about as often as it does without the change."""
    test, part = failure.test, failure.part
    if len(own) == 1 and (rate >= _LEAST_FLAKY or state.passed_on_same_code(failure)):
        return _flaky(state, failure)
    here = [f for f in own if f.part.commit == part.commit and f.part.platform == part.platform]
    if state.passed_on_same_code(failure):
        parts = state.store.changes[part.change_name]
        trials = len(own) + state.indexes.passes_in(test, parts).total()
        if len(own) < 3 or binomial_surprise(len(own), trials, rate) < state.proof - 2:
            return _flaky(state, failure)
    else:
        commits = {each.part.commit for each in own}
        parts = [each for each in state.store.changes[part.change_name] if each.commit in commits]
        passes = state.indexes.passes_in(test, parts).total()
        trials, repeats = len(own) + passes, len(here) if passes else len(own)
        if repeats < 3 and rate ** (repeats - 1) >= _UNLIKELY and rate >= _LEAST_FLAKY:
            return _flaky(state, failure)
    return Verdict(
        "unknown",
        f"It is flaky ({percent(rate)}), but failed {len(own):,} of {count(trials, 'time')} "
        "with this change, which may have made it worse.",
    )


def _kind(failure: Failure) -> str:
    return "test_crashing" if failure.outcome == "crash" else "test_flaky"


def _passes_too(state: JudgeState, failure: Failure) -> bool:
    """A test that crashes is flaky only if it does so again and again, and mostly passes."""
    flakes, trials = state.rates.counts(failure.test)
    return failure.outcome != "crash" or 3 <= flakes <= trials / 2


def _flaky(state: JudgeState, failure: Failure) -> Verdict:
    flakes, trials = state.rates.counts(failure.test)
    return Verdict(
        "flaky",
        f"The test is flaky: it failed {flakes:,} of {trials:,} times ({percent(flakes / trials)}) "
        "with no host, change or outage to blame.",
        state.lifecycle.finding_id(_kind(failure), failure.test.subject, failure.time),
    )


def _flakes_apart_from(state: JudgeState, failure: Failure) -> list[Failure]:
    """The test's unattributed failures on other code, where no change can have caused them."""
    part = failure.part
    return [
        other
        for other in state.blames.left_for(Rank.NOBODY, failure.test.failures[-_READ:])
        if other.part.run is not part.run
        and (other.part.change_name or other.part.commit or None)
        != (part.change_name or part.commit)
        and (other.part.mainline or state.indexes.passed_on_retry(other))
    ]


def _flakes_often(state: JudgeState, others: list[Failure], rate: float) -> bool:
    """Whether it looks flaky, though there is too little evidence for a finding."""
    if rate < _LEAST_FLAKY or len({other.part.run for other in others}) < 2:
        return False
    return any(map(state.passed_on_same_code, others))


def _has_company(state: JudgeState, failure: Failure) -> bool:
    """Whether another steady test failed in its part, which hints at a cause that they share."""
    return any(
        other.test is not failure.test and state.rates.usual(other.test, without=1) < _LEAST_FLAKY
        for other in state.blames.left_for(Rank.NOBODY, failure.part.failures[:_READ])
    )


def _failures_on(state: JudgeState, failure: Failure, commit: str) -> list[Failure]:
    """Return the test's other unattributed failures at a mainline commit that it never passed."""
    found = [
        other
        for other in state.blames.left_for(Rank.NOBODY, failure.test.failures[-_READ:])
        if commit and other.part.mainline and other.part.commit == commit and other is not failure
    ]
    parts = state.lineage.parts_of(commit, like=failure.part) if found else []
    return [] if state.indexes.passes_in(failure.test, parts) else found


def suspected_host(state: JudgeState, failure: Failure) -> Verdict | None:
    """Return `host` if the host's nearby runs are unusually red too, on code that is cleared."""
    part = failure.part
    if part not in state.red:
        return None
    around = state.timeline.since(part.first_time, part.host, earlier=_AROUND)[: 2 * _AROUND + 1]
    red = [
        other
        for other in around
        if other in state.red and other.run is not part.run and _is_outside_its_change(part, other)
    ]
    if not red or state.red[part] + sum(state.red[other] for other in red) < state.proof:
        return None
    if not part.mainline and not state.passed_on_same_code(failure):
        return None
    peers = state.timeline.since(red[0].first_time)[:40]
    if all(peer in state.red for peer in peers if peer.host is not part.host):
        return None
    return Verdict(
        "host",
        f"Host {part.host.name} is suspect: tests that usually pass failed in {len(red) + 1} of "
        f"{len(around)} of its runs around this one.",
    )


def suspected_outage(state: JudgeState, part: RunPart) -> Verdict | None:
    """Return `fleet` if most nearby runs fail in bulk, on code that passes on other hosts.

    A change's own runs cannot clear it, since it may have made everything flaky.
    """
    around = state.timeline.since(part.first_time, earlier=_FLEET_AROUND)[: 2 * _FLEET_AROUND]
    around = list(dropwhile(lambda other: not is_hit(state, other), around))
    hit = [other for other in around if is_hit(state, other)]
    hosts = {other.host for other in hit}
    if len(hosts) < 3 or 3 * len(hit) < 2 * len(around) or fails_everything(state, part):
        return None
    if not any(
        other.host is not part.host
        and _is_outside_its_change(part, other)
        and state.code_is_cleared(other.failures)
        for other in hit
    ):
        return None
    return Verdict(
        "fleet",
        f"An outage is suspected: {len(hit)} runs on {len(hosts)} hosts failed in bulk around this "
        "time, in tests that also pass on the same code.",
    )


def only_here(state: JudgeState, failure: Failure) -> Verdict | None:
    """Return a verdict if the test fails on this host alone, though others run it."""
    host = failure.part.host
    surprise = concentration(state, failure.test, host) or 0
    if surprise < state.proof / 2:
        return None
    cause: Cause = "host" if surprise >= state.proof else "unknown"
    return Verdict(cause, f"Its failures keep to {host.name}, and it passes on other hosts.")


def is_abnormal(state: JudgeState, failure: Failure) -> bool:
    """Return whether the failure's run failed far more than its tests' usual rates allow."""
    return state.red.get(failure.part, 0) >= state.proof


def _is_outside_its_change(part: RunPart, other: RunPart) -> bool:
    return other.mainline or other.change_name != part.change_name
