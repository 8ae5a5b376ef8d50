"""What a scrape holds, and what keeps it bounded."""

from collections import Counter
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from tests.support.events import NOW, Stages, result
from tests.support.monitoring import finding_rules, run_tool
from tools import metrics_page
from whyred.actions.loop import ActorState
from whyred.control.records import Mute, Signed
from whyred.control.state import ControlState
from whyred.events.errors import UnavailableError, WhyredError
from whyred.events.finding import Finding
from whyred.events.times import DAY, HOUR
from whyred.metrics.actions import expose_actors
from whyred.metrics.catalogue import CATALOGUE
from whyred.metrics.exposition import LABEL_LENGTH
from whyred.metrics.findings import FindingMetrics
from whyred.metrics.instruments import Instruments
from whyred.metrics.windows import expose_windows, fair_shares
from whyred.settings import load_settings
from whyred.settings.alerting import Alerting

URL = "http://whyred.test"
AWKWARD = 'a"b\\c\n<b>{{ $x }}\x1b[31m é'


def samples(text):
    families = text_string_to_metric_families(text.decode())
    return [sample for family in families for sample in family.samples]


def values(text, name, *keys, **wanted):
    """A metric's values by the labels `keys`, among the series that have the `wanted` labels."""
    chosen = [s for s in samples(text) if s.name == name and wanted.items() <= s.labels.items()]
    found = {"/".join(s.labels.get(key, "") for key in keys): s.value for s in chosen}
    assert len(found) == len(chosen)
    return found


def finding(name="1", kind="test_broken", subject=None, **fields):
    usual = {"project": "p", "opened": 1.0, "since": 1.0, "summary": "It fails.", "evidence": {}}
    usual["group"] = name
    subject = {"suite": "s", "test": f"t{name}"} if subject is None else subject
    return Finding(id=name, kind=kind, subject=subject, **usual | fields)


def scrape_findings(findings, **settings):
    return FindingMetrics(lambda: findings, msgspec.convert(settings, Alerting)).expose(URL, 0)


def scrape_windows(events, **settings):
    stages = Stages()
    for start in range(0, len(events), 50_000):
        stages.send(events[start : start + 50_000])
    return expose_windows([stages.judge_stage], Alerting(**settings))


def two_runs(host="h", **fields):
    return [result(host=host, run=f"{host}-{run}", time=NOW, **fields) for run in range(2)]


def test_instruments_count_and_share_nothing():
    instruments = Instruments()
    instruments.received("gateway", 5, 2)
    instruments.checkpointed("fleet", 300, 0.5)
    for status in (202, 404, 401, 401, 429):
        instruments.responded(status)
    text = instruments.expose(ready=False)
    assert values(text, "whyred_events_rejected_total", "place") == {"gateway": 2, "topic": 0}
    assert values(text, "whyred_checkpoint_bytes_total", "stage") == {"test": 0, "fleet": 300}
    assert values(text, "whyred_ready") == {"": 0}
    refused = Counter(values(text, "whyred_requests_refused_total", "reason"))
    assert +refused == {"unauthorized": 2, "overloaded": 1}
    other = Instruments().expose(ready=True)
    assert not any(values(other, "whyred_events_accepted_total", "place").values())


def test_only_open_findings_are_exported_and_link_to_their_evidence():
    findings = [finding("1", project="a&b"), finding("2", closed=2.0)]
    assert values(scrape_findings(findings), "whyred_finding_info", "url") == {
        f"{URL}/finding?project=a%26b&id=1": 1
    }
    text = scrape_findings(findings, url="https://ci.test/")
    assert values(text, "whyred_server_info", "url") == {"https://ci.test": 1}


def test_a_server_that_is_catching_up_says_so():
    def catching_up():
        raise UnavailableError("not yet")

    text = FindingMetrics(catching_up, Alerting()).expose(URL, 0)
    assert values(text, "whyred_findings_current") == {"": 0}
    assert values(scrape_findings([]), "whyred_findings_current") == {"": 1}


def test_a_flood_of_findings_displaces_none_and_is_counted():
    flood = [finding(str(number), opened=100.0 - number) for number in range(10)]
    others = [finding("host", "host_failing", {"host": "h"}), finding("q", project="q")]
    text = scrape_findings(flood + others, max_findings=2)
    assert values(text, "whyred_finding_info", "id").keys() == {"8", "9", "host", "q"}
    assert values(text, "whyred_capped_findings", "kind", project="p") == {
        "test_broken": 8,
        "host_failing": 0,
    }
    assert values(text, "whyred_open_findings", kind="test_broken", project="p") == {"": 10}


def test_a_large_group_leaves_room_for_later_findings_and_says_how_many_it_leaves_out():
    mass = [finding(f"m{number}", group="mass") for number in range(500)]
    later = [finding(f"later{number}", opened=2.0) for number in range(3)]
    alone, both = (
        values(scrape_findings(findings), "whyred_finding_info", "id", "left_out").keys()
        for findings in (mass, mass + later)
    )
    assert len(alone) == 80
    assert all(each.endswith("/420") for each in alone)
    assert both == alone | {"later0/", "later1/", "later2/"}


def test_a_summary_that_changes_at_every_scrape_makes_few_series_and_is_never_an_hour_old():
    changing = finding()
    metrics, seen = FindingMetrics(lambda: [changing], Alerting()), set()
    for now in range(0, 6 * HOUR, 60):
        changing.summary, changing.evidence = str(now), {"error": str(now), "runs": [{"run": "r"}]}
        (shown,) = values(metrics.expose(URL, now), "whyred_finding_info", "summary", "error")
        assert all(now - int(each) <= min(now / 2, HOUR) for each in shown.split("/"))
        seen.add(shown)
    assert len(seen) < 15


def test_the_first_owner_whose_patterns_all_match_gets_the_finding():
    owners = [
        {"owner": "kernels", "suite": "ops.*", "project": "p"},
        {"owner": "npu", "platform": "ascend*"},
        {"owner": "machines", "host": "*"},
    ]
    findings = [
        finding("ops", subject={"suite": "ops.conv", "test": "t", "platform": "ascend"}),
        finding("elsewhere", subject={"suite": "ops.conv", "test": "t"}, project="q"),
        finding("npu", "host_failing", {"host": "a"}, evidence={"platform": "ascend-910b"}),
        finding("gpu", "host_failing", {"host": "b"}),
    ]
    owned = values(scrape_findings(findings, owners=owners), "whyred_finding_info", "id", "owner")
    assert owned.keys() == {"ops/kernels", "elsewhere/", "npu/npu", "gpu/machines"}


def test_a_link_that_is_not_http_is_refused(tmp_path):
    (tmp_path / "s.toml").write_text('[alerting]\nurl = "ci.test"')
    with pytest.raises(WhyredError, match="alerting: `url` must start with http"):
        load_settings(tmp_path / "s.toml")


def test_windows_by_project_platform_host_and_test():
    events = [
        *two_runs(test="good", platform="x"),
        result(test="bad", outcome="fail", time=NOW),
        result(test="bad", outcome="crash", run="old", time=NOW - 3 * DAY),
        result(test="skipped", outcome="skip", time=NOW),
    ]
    text = scrape_windows([*events, events[0]])
    assert values(text, "whyred_results_total", outcome="pass") == {"": 2}
    assert values(text, "whyred_duplicate_results_total") == {"": 1}
    by_window = {"1h": 0, "24h": 0, "7d": 1, "30d": 1}
    assert values(text, "whyred_project_results", "window", outcome="crash") == by_window
    assert values(text, "whyred_test_failures", "test", window="7d") == {"bad": 2}
    assert values(text, "whyred_host_results", "platform", "host", window="24h") == {"x/h": 3}
    assert values(text, "whyred_platform_failures", "platform", window="30d") == {"x": 2}


def test_hosts_that_live_for_one_job_add_no_series():
    def pods(count):
        return [
            result(host=f"pod-{pod}", run=str(pod), test=test, devices=["0"], time=NOW)
            for pod in range(count)
            for test in "ab"
        ]

    text = scrape_windows(pods(500))
    assert len(samples(text)) == len(samples(scrape_windows(pods(1))))
    assert values(text, "whyred_platform_results", window="1h") == {"": 1000}


def test_caps_keep_the_worst_host_and_card_and_count_the_rest():
    events = [
        event
        for host in "abcd"
        for test in range(40)
        for event in two_runs(
            host,
            test=f"t{test}",
            devices=[str(test % 2)],
            outcome="fail" if (host, test % 2) == ("c", 1) else "pass",
        )
    ]
    text = scrape_windows(events, max_hosts=1, max_cards=3, max_tests=5)
    assert values(text, "whyred_host_observed_failures", "host") == {"c": 40}
    cards = values(text, "whyred_card_observed_failures", "host", "device")
    assert cards == {"c/1": 40, "c/0": 0, "a/0": 0}
    capped = values(text, "whyred_capped_subjects", "subject")
    assert capped == {"host": 3, "card": 5, "test": 15, "platform": 0, "error": 0}


@pytest.mark.parametrize(
    ("devices", "positions"),
    [
        (["2", "10", "15"], {}),
        (list(map(str, range(32))), {}),
        (["GPU-f1", "GPU-a7"], {"GPU-a7": 0, "GPU-f1": 1}),
        (["npu:10", "npu:2"], {"npu:2": 0, "npu:10": 1}),
        (["100", "99"], {"99": 0, "100": 1}),
        (["GPU-a7", "1", "01"], {"1": 0, "01": 1, "GPU-a7": 2}),
    ],
)
def test_cards_get_positions_unless_small_numbers_name_them(devices, positions):
    text = scrape_windows(two_runs(devices=devices))
    found = values(text, "whyred_card_position_info", "device", "position")
    assert found == {f"{device}/{place}": 1 for device, place in positions.items()}


def test_this_hours_worst_test_is_kept_beside_the_months():
    old = [
        result(test=test, run=str(run), outcome="fail", time=NOW - 9 * DAY)
        for test, failures in {"worst": 9, "second": 8}.items()
        for run in range(failures)
    ]
    text = scrape_windows([*old, result(test="new", outcome="fail", time=NOW)], max_tests=2)
    assert values(text, "whyred_test_failures", "test", window="30d") == {"worst": 9, "new": 1}


@given(st.lists(st.integers(0, 50), max_size=8), st.integers(0, 100))
def test_a_cap_is_shared_evenly_and_used_up(wants, cap):
    shares = fair_shares(wants, cap)
    assert sum(shares) == min(cap, sum(wants))
    for want, share in zip(wants, shares, strict=True):
        assert share == want or max(shares) - 1 <= share < want


def test_names_stay_short_distinct_and_on_one_line():
    long = "x" * 3000
    names = ["a\nb", "a\\nb", f"{long}1{long}", f"{long}2{long}", 'say "é"']
    text = scrape_windows([result(test=name, outcome="fail", time=NOW) for name in names])
    shown = values(text, "whyred_test_failures", "test", window="1h")
    assert len(shown) == len(names)
    assert 'say "é"' in shown
    assert all(name.isprintable() and len(name) <= LABEL_LENGTH + 10 for name in shown)


def everything():
    instruments = Instruments()
    instruments.set_lag("test", 1)
    instruments.checkpointed("test", 1, 0.1)
    names = dict.fromkeys(("project", "suite", "test", "variant", "platform"), AWKWARD)
    events = two_runs(AWKWARD, outcome="fail", devices=[AWKWARD], **names)
    found = finding(subject={"test": AWKWARD, "unheard_of": "x"}, summary=AWKWARD)
    found.evidence = dict.fromkeys(("error", "change", "run", "host", "url"), AWKWARD)
    stages = Stages()
    stages.send(events)
    stages.judge_stage.projects[AWKWARD].judge_errors.counts["test_slow"] += 1
    windows = expose_windows([stages.judge_stage], Alerting())
    control, made = ControlState(), Signed(author="ada", reason="known", time=0)
    about = {"finding": found.id, "finding_kind": found.kind, "subject": found.subject}
    control.put(Mute(id="1", project=found.project, made=made, expires=1, **about))
    muted = FindingMetrics(lambda: [found], Alerting(), control).expose(URL, 0).decode()
    muted = "".join(line for line in muted.splitlines(keepends=True) if "whyred_muted" in line)
    actors = expose_actors([ActorState(SimpleNamespace(name="tickets", project=AWKWARD))])
    own = instruments.expose(ready=True) + actors
    return own + scrape_findings([found]) + muted.encode() + windows


def test_a_scrape_holds_the_catalogue_and_nothing_else():
    known = {metric.name: metric for metrics in CATALOGUE.values() for metric in metrics}
    exported = set()
    for family in text_string_to_metric_families(everything().decode()):
        if not family.name.startswith("process_"):
            metric = known[family.name + "_total" * (family.type == "counter")]
            assert family.type == metric.type
            assert all(sample.labels.keys() <= {*metric.labels, "le"} for sample in family.samples)
            exported.update(metric.name for _ in family.samples)
    assert exported == known.keys()


@pytest.mark.slow
def test_promtool_accepts_a_scrape():
    assert not run_tool("promtool", "check", "metrics", given=everything().decode())


@pytest.mark.slow
def test_100000_tests_on_1000_hosts_with_every_cap_reached_stay_under_20000_series():
    events = [
        result(
            test=f"t{test}",
            host=f"h{test % 1000}",
            platform=f"kind-{test % 20}",
            run=f"{test % 1000}-{test // 50_000}",
            devices=[str(test // 1000 % 8)],
            outcome="fail" if test % 101 == 0 else "pass",
            time=NOW,
        )
        for test in range(100_000)
    ]
    kinds = finding_rules()
    findings = [finding(f"{kind}-{number}", kind) for kind in kinds for number in range(300)]
    windows = scrape_windows(events)
    assert len(values(windows, "whyred_host_results", "host", window="1h")) == 1000
    assert values(windows, "whyred_capped_subjects", subject="card") == {"": 5600}
    whole = Instruments().expose(ready=True) + scrape_findings(findings) + windows
    assert len(samples(whole)) < 20_000


def test_the_metrics_page_matches_the_catalogue():
    assert metrics_page.PAGE.read_text() == metrics_page.render(), "run `make generate`"
