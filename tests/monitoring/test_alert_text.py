"""The error, the machines and the code that a finding's series carries."""

import pytest

from tests.monitoring.test_metrics import URL, finding, samples
from whyred.control.fingerprint import Fingerprint
from whyred.control.records import Purge, Signed
from whyred.control.state import ControlState
from whyred.metrics.findings import FindingMetrics
from whyred.settings.alerting import Alerting
from whyred.settings.forges import ForgeSettings

COMMIT = "36c4d23b9a36" + "0" * 28
BROKEN = {"first_bad": COMMIT, "last_good": "1" * 40}
OWN_PAGES = f"{URL}/run?project=p&run=old", f"{URL}/change?project=p&change=12"


def labels_of(found, forges=()):
    text = FindingMetrics(lambda: [found], Alerting(), forges=forges).expose(URL, 0)
    (labels,) = (each.labels for each in samples(text) if each.name == "whyred_finding_info")
    return labels


def links(job_url, forges=(), commit=COMMIT, change="12"):
    """Where the alerts about a commit and about a change lead."""
    runs = {"runs": [{"run": "new", "host": "h"}, {"run": "old", "host": "h", "url": job_url}]}
    broken = finding(evidence=BROKEN | runs | {"first_bad": commit})
    failing = finding(kind="change_failing", subject={"change": change}, evidence=runs)
    return tuple(labels_of(each, forges)["code_url"] for each in (broken, failing))


@pytest.mark.parametrize(
    ("repository", "job", "commit", "change"),
    [
        ("https://github.com/acme/.ops", "actions/runs/7/attempts/1", "commit", "pull"),
        ("https://github.com/actions/runs", "actions/runs/7/job/9", "commit", "pull"),
        ("http://git.test:3000/under/acme/ops", "actions/runs/7", "commit", "issues"),
        ("https://lab.test/acme/team/ops", "-/jobs/7", "-/commit", "-/merge_requests"),
    ],
)
def test_a_jobs_address_gives_the_forge(repository, job, commit, change):
    wanted = f"{repository}/{commit}/{COMMIT}", f"{repository}/{change}/12"
    assert links(f"{repository}/{job}") == wanted


@pytest.mark.parametrize(
    "job_url",
    [
        "",
        "https://jenkins.test/job/ops/7/",
        "javascript://x/a/b/actions/runs/7",
        "https://ada:secret@git.test/acme/ops/actions/runs/7",
        "https://git.test/a|b><!channel/ops/actions/runs/7",
    ],
)
def test_with_no_forge_the_links_are_whyreds_own(job_url):
    assert links(job_url) == OWN_PAGES


def test_a_name_that_the_forge_would_not_know_links_to_whyred():
    job_url = "https://github.com/acme/ops/actions/runs/7"
    wanted = OWN_PAGES[0], f"{URL}/change?project=p&change=fix%2Fa%26b"
    assert links(job_url, commit="v1.2", change="fix/a&b") == wanted


def test_the_projects_forge_in_the_settings_comes_first_and_needs_no_token_for_that():
    given = {"kind": "gitea", "repository": "acme/ops", "url": "https://git.test"}
    forges = [ForgeSettings(project="q", kind="github", repository="acme/other")]
    forges.append(ForgeSettings(project="p", **given))
    assert links("https://github.com/acme/mirror/actions/runs/7", forges) == (
        f"https://git.test/acme/ops/commit/{COMMIT}",
        "https://git.test/acme/ops/pulls/12",
    )
    for use in ("comments", "statuses", "tickets"):
        with pytest.raises(ValueError, match="set one of `token_env`"):
            ForgeSettings(project="p", **given, **{use: True})


@pytest.mark.parametrize(
    ("subject", "evidence", "wanted"),
    [
        ({"host": "npu-2", "device": "5"}, {}, {"machines": "npu-2, card 5", "code": None}),
        (
            None,
            {"runs": [{"run": "1", "host": "a"}], "host_count": 9},
            {"machines": "a and 8 more"},
        ),
        (
            None,
            {"runs": [{"run": "2", "host": "b"}, {"run": "1", "host": "a", "devices": ["4", "5"]}]},
            {"machines": "a cards 4, 5; b"},
        ),
        (None, BROKEN, {"code": "commit 36c4d23b9a36", "code_url": None, "machines": None}),
        (None, BROKEN | {"last_good": None}, {"code": "commit 36c4d23b9a36 or earlier"}),
        (None, {"first_bad": None, "error": None}, {"code": None, "error": None}),
        (None, {"commit": COMMIT, "run": "old"}, {"code_url": OWN_PAGES[0]}),
        (None, {"error": "a\nb\x1b"}, {"error": "a\\nb\\x1b"}),
    ],
)
def test_what_is_known_is_said(subject, evidence, wanted):
    labels = labels_of(finding(subject=subject, evidence=evidence))
    assert {name: labels.get(name) for name in wanted} == wanted


def test_a_purged_text_leaves_a_held_wording_at_once():
    leaky, control = finding(evidence={"error": "401 for hunter2/&?"}), ControlState()
    metrics = FindingMetrics(lambda: [leaky], Alerting(), control)
    metrics.expose(URL, 0)
    leaky.summary = "It fails more."
    metrics.expose(URL, 1000)
    leaky.evidence = {"error": "401 for ***"}
    assert b"hunter2" in metrics.expose(URL, 1001)
    made = Signed(author="ada", reason="leaked", time=0)
    control.put(
        Purge(id="1", project="p", made=made, text=Fingerprint.of("hunter2/&?", is_sought=True))
    )
    assert b"hunter2" not in metrics.expose(URL, 1002)


def test_long_text_is_cut():
    long = dict.fromkeys(("error", "first_bad"), "x" * 5000)
    labels = labels_of(finding(subject={"host": "h" * 1000}, evidence=long))
    assert all(len(labels[name]) <= 300 for name in ("error", "code", "machines"))
