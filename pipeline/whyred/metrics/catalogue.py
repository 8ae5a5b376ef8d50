"""Every metric that whyred exports. Users' rules rely on these names and labels."""

from functools import partial
from typing import Literal, NamedTuple, get_args

MetricGroup = Literal["process", "findings", "actions", "windows"]


class Metric(NamedTuple):
    name: str
    type: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    help: str


CATALOGUE: dict[MetricGroup, list[Metric]] = {group: [] for group in get_args(MetricGroup)}


def _define(source: MetricGroup, name: str, labels: str, help_text: str) -> Metric:
    """The name's ending gives the type, as Prometheus's conventions have it."""
    metric = Metric(name, "gauge", tuple(labels.split()), help_text)
    if name.endswith("_total"):
        metric = metric._replace(type="counter")
    elif name.endswith("_duration_seconds"):
        metric = metric._replace(type="histogram")
    CATALOGUE[source].append(metric)
    return metric


_process = partial(_define, "process")
_findings = partial(_define, "findings")
_actions = partial(_define, "actions")
_windows = partial(_define, "windows")

BUILD = _process("whyred_build_info", "version role", "Always 1. The role is server or worker.")
READY = _process("whyred_ready", "", "1 while /readyz succeeds, otherwise 0.")
ACCEPTED = _process(
    "whyred_events_accepted_total",
    "place",
    "Valid events, at the gateway or read from the results topic.",
)
REJECTED = _process(
    "whyred_events_rejected_total",
    "place",
    "Records that were not valid events, at the gateway or on the results topic.",
)
REFUSED = _process(
    "whyred_requests_refused_total",
    "reason",
    "Requests refused as invalid, unauthorized, forbidden, too_large, over_limit, "
    "overloaded or unavailable.",
)
DEAD_LETTERS = _process("whyred_dead_letters_total", "", "Records set aside with a reason.")
DAMAGED = _process(
    "whyred_damaged_batches_total", "", "Batches of the results topic skipped for a wrong checksum."
)
FORWARDED = _process(
    "whyred_events_forwarded_total", "", "Results passed on from the wrong partition."
)
LAG = _process(
    "whyred_lag_records",
    "stage",
    "Records waiting for this process's dedup stage (test) or judge stage (fleet).",
)
CHECKPOINT_DURATION = _process(
    "whyred_checkpoint_duration_seconds", "stage", "Time to store a checkpoint."
)
CHECKPOINT_BYTES = _process("whyred_checkpoint_bytes_total", "stage", "Bytes of state stored.")
CHECKPOINT_FAILURES = _process(
    "whyred_checkpoint_failures_total", "stage", "Checkpoints that could not be stored."
)
CHECKPOINT_LAST_SUCCESS = _process(
    "whyred_checkpoint_last_success_timestamp_seconds",
    "stage",
    "When a checkpoint was last stored. An idle stage stores none.",
)

SERVER = _findings("whyred_server_info", "url", "Always 1. The URL is where the pages are.")
FINDINGS_CURRENT = _findings(
    "whyred_findings_current",
    "",
    "1 if this scrape holds the open findings; 0 while the server is catching up with them.",
)
OPEN_FINDINGS = _findings(
    "whyred_open_findings", "project kind", "Open findings, uncapped, muted or not."
)
CAPPED_FINDINGS = _findings(
    "whyred_capped_findings", "project kind", "Open findings that the cap left without a series."
)
FINDING = _findings(
    "whyred_finding_info",
    "project id kind suite test variant after measurement branch change host device platform "
    "job_name signature owner group summary url error machines code code_url run_url left_out "
    "runbook",
    "Always 1: an open finding. Its text is refreshed less often as it ages, down to hourly.",
)
MUTED_FINDING = _findings(
    "whyred_muted_finding_info",
    " ".join(FINDING.labels),
    "Always 1: an open finding that is muted. It has no series of the metric above, and no alert.",
)
FINDING_SINCE = _findings(
    "whyred_finding_since_timestamp_seconds", "project id", "An open finding's first evidence."
)

ACTIONS = _actions("whyred_actions_total", "project actor", "Steps that an actor has taken.")
ACTIONS_HELD_BACK = _actions(
    "whyred_actions_held_back", "project actor", "What a cap or a rule keeps it from doing now."
)
ACTOR_FAILING = _actions(
    "whyred_actor_failing", "project actor", "1 if its last round failed, otherwise 0."
)

RESULTS = _windows(
    "whyred_results_total", "project outcome", "Results counted since the project began."
)
DUPLICATES = _windows("whyred_duplicate_results_total", "project", "Results that came again.")
LATE = _windows("whyred_late_results_total", "project", "Results older than every window.")
LAST_HEARD = _windows(
    "whyred_project_last_heard_timestamp_seconds",
    "project",
    "When the project last sent anything, by the real clock.",
)
JUDGE_LAG = _windows(
    "whyred_judge_lag_seconds",
    "project",
    "How long the oldest results that are counted, and not yet judged, have waited.",
)
JUDGE_ERRORS = _windows(
    "whyred_judge_errors_total",
    "project component",
    "Times that a detector, or another component of the judge, stopped with an internal error.",
)
JUDGE_STOPPED = _windows(
    "whyred_judge_stopped_components",
    "project",
    "Components of the judge that an error has stopped. Above 0, the gate passes no failure.",
)
PROJECT_RESULTS = _windows(
    "whyred_project_results", "project window outcome", "Results in the window."
)
PROJECT_TESTS = _windows("whyred_project_tests", "project", "Tests in the longest window.")
PROJECT_HOSTS = _windows("whyred_project_hosts", "project", "Hosts in the longest window.")
CAPPED_SUBJECTS = _windows(
    "whyred_capped_subjects",
    "project subject",
    "Failing tests, errors, hosts, cards or platforms that a cap left without series.",
)
PLATFORM_RESULTS = _windows(
    "whyred_platform_results",
    "project platform window",
    "Passes and failures on the platform's hosts in the window.",
)
PLATFORM_FAILURES = _windows(
    "whyred_platform_failures",
    "project platform window",
    "Failures on the platform's hosts in the window.",
)
TEST_RESULTS = _windows(
    "whyred_test_results",
    "project suite test variant window",
    "Passes and failures in the window, for the tests that fail most.",
)
TEST_FAILURES = _windows(
    "whyred_test_failures",
    "project suite test variant window",
    "Failures in the window, for the tests that fail most.",
)
ERROR_FAILURES = _windows(
    "whyred_error_failures",
    "project signature error window",
    "Failures in the window, for the errors that occur most. `error` is one of their wordings.",
)
ERROR_NEW = _windows(
    "whyred_error_new",
    "project signature error",
    "1 if its first failure in any window is under a day old, otherwise 0.",
)
ERROR_FIRST_SEEN = _windows(
    "whyred_error_first_seen_timestamp_seconds",
    "project signature error",
    "Its first failure in any window.",
)
HOST_RESULTS = _windows(
    "whyred_host_results", "project platform host window", "Passes and failures in the window."
)
HOST_FAILURES = _windows(
    "whyred_host_failures", "project platform host window", "Failures in the window."
)
HOST_OBSERVED = _windows(
    "whyred_host_observed_failures",
    "project platform host",
    "Failures in the last day that no test, change or outage answers for.",
)
HOST_EXPECTED = _windows(
    "whyred_host_expected_failures",
    "project platform host",
    "What the last day's tests would have failed at their usual rates.",
)
CARD_OBSERVED = _windows(
    "whyred_card_observed_failures",
    "project platform host device",
    "Failures on the card in the last day that no test, change or outage answers for.",
)
CARD_EXPECTED = _windows(
    "whyred_card_expected_failures",
    "project platform host device",
    "What the last day's tests on the card would have failed at their usual rates.",
)
CARD_POSITION = _windows(
    "whyred_card_position_info",
    "project platform host device position",
    "Always 1: the card's place, from 0, among those that its host used in the last day. "
    "Only for hosts whose cards are not named by small numbers.",
)
