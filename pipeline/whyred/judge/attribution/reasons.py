"""A verdict's reason, which names the evidence that decided it, and the finding behind it."""

from whyred.events.finding import Cause, Verdict
from whyred.events.text import short_commit
from whyred.judge.attribution.failure_causes import Attribution
from whyred.judge.findings.evidence import count, describe_machine, describe_streak, percent
from whyred.judge.findings.lifecycle import Subject
from whyred.judge.policy import leans_to_machine
from whyred.judge.state import JudgeState

_RIVALS: dict[Cause, str] = {
    "change": "the change",
    "broken": "a breakage on mainline",
    "flaky": "a flake",
    "host": "its host",
    "fleet": "an outage",
}
_WORTH_NAMING = 0.1

Reason = tuple[str, str | None]


def verdict_on(state: JudgeState, found: Attribution, cause: Cause) -> Verdict:
    if cause == "unknown":
        return Verdict(
            cause, _unknown(state, found), leans_to_machine=leans_to_machine(found.probabilities)
        )
    explain = {
        "change": _change,
        "broken": _broken,
        "flaky": _flaky,
        "host": _host,
        "fleet": _fleet,
    }
    reason, finding = explain[cause](state, found)
    confidence = round(found.probabilities[cause], 3)
    starts_here = cause == "broken" and found.starts_breakage
    return Verdict(cause, reason, finding, confidence, starts_here=starts_here)


def _noun(found: Attribution) -> str:
    return "test" if found.trial.history.job is None else "job"


def _change(state: JudgeState, found: Attribution) -> Reason:
    trial, own = found.trial, found.with_change
    name, failed = trial.part.change_name, 1 + len(own.failed)
    finding = state.lifecycle.finding_id("change_failing", {"change": name}, trial.time)
    if found.is_new_error:
        return f"The {_noun(found)} has never shown this error without change {name}.", finding
    passes = state.trials.features(trial).passes_anywhere
    record = f"has passed {count(passes, 'time')} before" if passes else "is new"
    hosts = len({each.part.host for each in (trial, *own.failed)})
    if hosts > 1:
        tally = f"failed {failed:,} of {failed + own.passes:,} times with change {name}"
        return f"It {record}, and {tally}, on {hosts} hosts.", finding
    others = f" along with {count(found.run.company, 'other')}" if found.run.company else ""
    doubt = "and nothing points to its host or to an outage"
    return f"It {record}, fails with change {name}{others}, {doubt}.", finding


def _broken(state: JudgeState, found: Attribution) -> Reason:
    trial, breakage = found.trial, found.breakage
    if not breakage or trial not in breakage.weights:
        commit = short_commit(trial.part.commit)
        hint = f", and its error suggests {known.name}" if (known := found.run.known_error) else ""
        return f"It failed on mainline{f' at {commit}' if commit else ''}{hint}.", None
    kind = f"{_noun(found)}_broken"
    subject = trial.history.subject | {"branch": state.lineage.branch(trial.part)}
    tense = "was" if all(each.episode.ended for each in breakage.streaks) else "is"
    sure = "" if breakage.is_proven else " probably"
    same = ", with this same error" if found.error.has_message and not trial.part.mainline else ""
    streak = describe_streak(len(breakage.trials), breakage.passes, subject["branch"])
    since = f" since commit {short_commit(breakage.first_bad)}" if breakage.last_good else ""
    reason = f"The {_noun(found)} {tense}{sure} broken: it {streak}{since}{same}."
    return reason, state.lifecycle.finding_id(kind, subject, trial.time)


def _flaky(state: JudgeState, found: Attribution) -> Reason:
    failure, flakiness = found.failure, found.flakiness
    if explain := state.claims.dependent.get(failure):
        return explain(failure)[1:3]
    kind = "test_crashing" if failure.outcome == "crash" else "test_flaky"
    finding = state.lifecycle.finding_id(kind, found.trial.history.subject, failure.time)
    if not flakiness.flakes:
        return "It also passed on the same code, and no host is to blame.", finding
    flakes, trials = len(flakiness.flakes), flakiness.trials
    alike = flakiness.signatures[found.error.signature] * found.error.has_message
    same = f", {alike:,} of them with this error" if alike else ""
    return (
        f"The test is flaky: it failed {flakes:,} of {trials:,} other times "
        f"({percent(flakes / trials)}) with no host, change or outage to blame{same}.",
        finding,
    )


def _host(state: JudgeState, found: Attribution) -> Reason:
    run, failure = found.run, found.failure
    subject = {"host": failure.part.host.name}
    known = run.known_error
    hint = f"its error suggests {known.name}" if known and known.suggests_machine else ""
    if run.on_host and len(run.on_host.episode.red) > 1 and (2 * run.sick > run.host or hint):
        episode = run.on_host.episode
        if cards := episode.cards:
            subject["device"] = next((c for c in cards if c in failure.slot.devices), cards[0])
        tests = "that pass on other hosts" if episode.has_peers else "that used to pass"
        what = f"failed tests {tests}" if _noun(found) == "test" else "failed"
        runs = f"{len(episode.red):,} of {count(len(episode.parts), 'run')}"
        kind = "device_failing" if "device" in subject else "host_failing"
        reason = f"{describe_machine(subject)} {what} in {runs}{hint and f', and {hint}'}."
        return reason, state.lifecycle.finding_id(kind, subject, failure.time)
    name = describe_machine(subject)
    if hint:
        return f"{name} is suspect: {hint}, and no other host has had it with this code.", None
    summary = state.parts.summary(failure.part)
    return (
        f"{name} is suspect: {summary.failed:,} of {count(summary.tests, 'test')} failed at once "
        "in this run, and no other run shows that the code or the fleet is at fault.",
        None,
    )


def _fleet(state: JudgeState, found: Attribution) -> Reason:
    run, time = found.run, found.failure.time
    if run.in_outage and len({part.host for part in run.in_outage.outage.episode.items}) > 1:
        outage, parts = run.in_outage.outage, run.in_outage.outage.episode.items
        how = "with this error" if outage.signature else "in bulk"
        hosts = count(len({part.host for part in parts}), "host")
        runs = f"{count(len(parts), 'run')} on {hosts} failed {how} at this time"
        reason = f"{runs}, whatever code they ran." if outage.is_proven else ""
        subjects: list[Subject] = [{"signature": found.error.signature}, {}]
        ids = (state.lifecycle.finding_id("fleet_failing", each, time) for each in subjects)
        finding = next(filter(None, ids), None)
        return reason or f"An outage is suspected: {runs}.", finding
    if run.known_error:
        return f"An outage is suspected: its error suggests {run.known_error.name}.", None
    return (
        "An outage is suspected: it failed in bulk, and little points to its code or its host.",
        None,
    )


def _unknown(state: JudgeState, found: Attribution) -> str:
    trial, own, features = found.trial, found.with_change, state.trials.features(found.trial)
    if found.is_new_error:
        return "It has failed before, but never with this error."
    if not trial.part.mainline and found.flakiness.flakes and found.probabilities["flaky"] > 0.01:
        failed = sum(each.attempts for each in (trial, *own.failed))
        return (
            f"It is flaky ({percent(found.flakiness.rate)}), but failed {count(failed, 'time')} "
            "with this change, which may have made it worse."
        )
    if not trial.part.mainline and features.cleared:
        return "It also passed on this code, but is not known to be flaky without this change."
    rivals = sorted(_RIVALS, key=lambda cause: -found.probabilities[cause])
    chances = [(_RIVALS[cause], found.probabilities[cause]) for cause in rivals]
    named = [f"{name} ({percent(chance)})" for name, chance in chances if chance >= _WORTH_NAMING]
    failed = len(trial.history.trials)
    record = (
        f"It failed {failed:,} of {count(failed + len(state.trials.passes(trial.history)), 'time')}"
    )
    if found.run.company:
        record = f"It failed along with {count(found.run.company, 'other test')}"
    guess = f" between {' and '.join(named[:2])}" if len(named) > 1 else ""
    return f"{record}: too little evidence to {'choose' if guess else 'say'}{guess}."
