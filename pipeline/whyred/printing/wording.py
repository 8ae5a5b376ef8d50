"""How answers are put into words, alike on pages, in terminals and in Markdown."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, get_args

from whyred.events.finding import Cause, Json
from whyred.events.outcomes import JOB_TEST, OUTCOMES
from whyred.events.text import printable, some_platforms, without_escapes
from whyred.judge.policy import gravity

_WEB_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f\x7f]+", re.IGNORECASE)
_FINDING_KEYS = frozenset(
    {"id", "kind", "project", "opened", "since", "closed", "closed_reason"}
    | {"group", "summary", "evidence", "error", "signature", "platforms", "muted"}
)


class KindWording(NamedTuple):
    title: str
    area: str


# Areas and kinds are in the order in which they are shown.
AREAS = ("Machines", "Tests", "Changes", "Tolerances", "Other")
_KINDS = {
    "fleet_failing": KindWording("Fleet failing", "Machines"),
    "host_failing": KindWording("Host failing", "Machines"),
    "device_failing": KindWording("Card failing", "Machines"),
    "host_slow": KindWording("Host slow", "Machines"),
    "job_broken": KindWording("Job broken", "Tests"),
    "test_broken": KindWording("Test broken", "Tests"),
    "test_crashing": KindWording("Test crashing", "Tests"),
    "card_poisoned": KindWording("Poisons its card", "Tests"),
    "order_dependent": KindWording("Order dependent", "Tests"),
    "test_flaky": KindWording("Test flaky", "Tests"),
    "test_slow": KindWording("Test slow", "Tests"),
    "change_failing": KindWording("Change failing", "Changes"),
    "tolerance_tight": KindWording("Tolerance tight", "Tolerances"),
    "tolerance_loosened": KindWording("Tolerance loosened", "Tolerances"),
}
KINDS = tuple(_KINDS)
_PLACES = {name: place for place, name in enumerate(_KINDS)}
CAUSE_TITLES = {
    "change": "Caused by the change",
    "unknown": "Not explained",
    "host": "Caused by a machine",
    "fleet": "Caused by an outage",
    "broken": "Already broken",
    "flaky": "Known to be flaky",
}
_STATUSES = {
    "quarantined": "In quarantine",
    "replaced": "Run again later",
    "retried": "Passed on a retry",
}
_ADVICE = {"pass": "Safe to go on.", "rerun": "Run it again.", "fail": "It needs a look."}


CAUSES = get_args(Cause)
# By kind of form: its title, and what it does.
OVERRULING = {
    "quarantine": ("Quarantine", "The test still runs, and no failure of it fails the gate."),
    "keep_out": ("Keep out of quarantine", "Its failures fail the gate, even if it is flaky."),
    "mute": ("Mute", "The finding stays open, and raises no alert."),
    "correct": ("Correct the cause", "Later failures with the same error get this cause too."),
    "reset": ("Reset", "Its earlier failures no longer count against it, and a drain ends."),
    "undo": ("Undo", "The overrule ends now, and stays on the list."),
}
_OVERRULES = {
    "quarantine": "Quarantined",
    "keep_out": "Kept out",
    "mute": "Muted",
    "correction": "Corrected",
    "reset": "Reset",
    "purge": "Purged",
}


def overrule_title(kind: str) -> str:
    return _OVERRULES.get(kind, kind)


def overrule(entry: Json) -> str:
    """Say what an overrule does, as in "Quarantined tests.test_io::test_read"."""
    about = entry["subject"]
    if entry["kind"] == "keep_out":
        return f"Kept {full_name(about)} out of quarantine"
    if "finding" in about:
        what = f"the {about['finding_kind']} finding on {muted_subject(entry)}"
    elif "test" in about:
        cause = f" in run {about['run']} to {about['cause']}" if "run" in about else ""
        what = full_name(about) + cause
    elif "host" in about:
        what = place(about["host"], [about["device"]] if "device" in about else [])
    else:
        what = "the project" if about["target"] == "project" else f"a {about['target']}"
    return f"{overrule_title(entry['kind'])} {what}"


def muted_subject(mute: Json) -> str:
    return subject(mute["subject"] | {"project": mute["project"]})[0]


def label(key: str) -> str:
    """Put any key into words: `peak_load` is "Peak load", and `run_count` is "Runs"."""
    if key.endswith("_count"):
        key = key.removesuffix("_count").removesuffix("s") + "s"
    return "Link" if key == "url" else key.replace("_", " ").capitalize()


def kind(name: str) -> KindWording:
    return _KINDS.get(name) or KindWording(label(name), "Other")


def cause_title(cause: str) -> str:
    return CAUSE_TITLES.get(cause) or label(cause)


def gravest_first(causes: Iterable[str]) -> list[str]:
    """Sort causes for display. One that this release does not know sorts as `unknown`."""
    return sorted(causes, key=gravity)


def advice(gate: Json) -> str:
    action = _ADVICE.get(gate["decision"], "")
    if gate.get("waiting"):
        action = "Wait for it to end."
    elif gate.get("fails_again"):
        action = "Only a complete run passes the gate, and what is broken will fail in it too."
    return f"{gate['reason']} {action}".strip()


def headline(answer: Json) -> str:
    """Say a run's or a change's state and cause, as in "Red: already broken"."""
    cause = f": {cause_title(answer['cause']).lower()}" if answer["cause"] else ""
    return f"{answer['state'].capitalize()}{cause}"


def failure_status(status: str) -> str:
    return _STATUSES.get(status) or label(status)


def by_area(findings: Iterable[Json]) -> dict[str, list[Json]]:
    areas: dict[str, list[Json]] = {area: [] for area in AREAS}
    for finding in sorted(findings, key=lambda each: _PLACES.get(each["kind"], len(_PLACES))):
        areas[kind(finding["kind"]).area].append(finding)
    return {area: found for area, found in areas.items() if found}


def full_name(test: Mapping[str, Any]) -> str:
    name = f"{test['suite']}::{test['test']}" if test.get("suite") else str(test["test"])
    return f"{name} ({test['variant']})" if test.get("variant") else name


def subject(finding: Json) -> tuple[str, str]:
    """Return what a finding is about, and the rest of its subject, such as `branch main`."""
    keys = {key: value for key, value in finding.items() if value and key not in _FINDING_KEYS}
    if platforms := finding.get("platforms"):
        keys["platforms"] = some_platforms(platforms)
    if "test" in keys:
        name, named = full_name(keys), {"suite", "test", "variant"}
    elif "host" in keys:
        name = place(keys["host"], [keys["device"]] if "device" in keys else [])
        named = {"host", "device"}
    elif "change" in keys:
        name, named = keys["change"], {"change"}
    elif "job" in finding:
        name, named = finding["job"] or JOB_TEST, {"job"}
    else:
        name, named = keys.get("platform") or finding["project"], {"platform"}
    return name, ", ".join(f"{key} {value}" for key, value in keys.items() if key not in named)


def place(host: str, devices: list[str]) -> str:
    if not devices:
        return host
    return f"{host} card{'s' if len(devices) > 1 else ''} {', '.join(devices)}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(outcomes: Mapping[str, int]) -> str:
    """Sum up outcomes, as in `726 results: 660 pass, 66 fail`."""
    total = counted(sum(outcomes.values()), "result")
    parts = [f"{outcomes[name]:,} {name}" for name in OUTCOMES if outcomes.get(name)]
    return f"{total}: {', '.join(parts)}" if parts else total


def unread_input(rejected: int) -> str:
    records = f" ({counted(rejected, 'record')} rejected)" if rejected else ""
    return (
        f"Some of the input could not be read{records}, so failures may be missing. "
        "The command's error output names each place."
    )


def minute(time: str) -> str:
    """Shorten an RFC 3339 time in UTC to the form `2026-01-31 12:00`."""
    return time[:16].replace("T", " ")


def message_lines(message: str) -> list[str]:
    """Split a message into lines, dropping colours and escaping other control characters."""
    lines = re.split(r"\r?\n", without_escapes(message).strip("\r\n"))
    return [printable(line.expandtabs(4)) for line in lines]


def reason(failure: Json) -> str:
    """Return a failure's reason, and how sure the judge is of it."""
    if not (confidence := failure.get("confidence")):
        return str(failure["reason"])
    return f"{failure['reason']} Confidence: {min(confidence, 0.99):.0%}."


def quoted_error(finding: Json) -> str:
    """Return its commonest error, unless its failures had no message to quote."""
    return str(finding.get("error", "")) if finding["evidence"].get("messages") else ""


def fix_progress(finding: Json) -> str:
    """Say how far a fix is proven, or return "" if the evidence has no `fix_proof`."""
    proof = finding["evidence"].get("fix_proof")
    if not proof:
        return ""
    clean, sure = counted(proof["clean_runs"], "clean run"), f"{proof['confidence']:.0%} sure"
    if proof["proven"]:
        return f"After {clean} it is {sure} that the failure rate has dropped."
    needed = proof["clean_runs_needed"]
    return f"{clean} so far; it takes {needed:,} to be {sure} that the failure rate has dropped."


def is_web_address(text: object) -> bool:
    return isinstance(text, str) and bool(_WEB_ADDRESS.fullmatch(text))
