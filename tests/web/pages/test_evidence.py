"""A finding's page takes any kind of finding and any evidence."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markupsafe import Markup

from tests.judge.scenarios.catalogue import SCENARIOS
from tests.judge.scenarios.driving import replayed
from tests.support.answers import HOSTILE
from tests.support.draining import falling_sick
from tests.support.events import START, Stages
from tests.support.forms import short_and_long
from whyred import demo
from whyred.events.finding import Finding
from whyred.events.times import DAY, format_time
from whyred.printing import wording
from whyred.queries import findings
from whyred.settings import Settings
from whyred.stages.replay import replay
from whyred.web.pages.links import ServerLinks
from whyred.web.pages.rendering import render

KEYS = st.sampled_from(
    [
        *("suite", "test", "hosts", "run", "url", "commit", "message", "time", "value", "limit"),
        *("runs", "run_count", "tests", "test_count", "messages", "count", "failures", "change"),
        *("rate", "items", "keys", "get", HOSTILE),
    ]
)
SCALARS = st.sampled_from(
    [None, True, 0, -3, 1e-9, 1e300, "", "NaN", "2024-01-01T00:00:00Z", HOSTILE]
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12
)


def page_of(evidence, kind="fan_stalled", **subject):
    finding = Finding(
        id="1",
        kind=kind,
        project="p",
        subject=subject,
        group="1",
        opened=0,
        since=0,
        summary="It stalls.",
        evidence=evidence,
    )
    answer = findings.answer("p", [finding], "finding", {"id": "1"})
    return render("pages/finding", finding=answer, links=ServerLinks("p"))


def text_of(evidence, kind):
    return Markup(page_of(evidence, kind).replace("</dt>", " ")).striptags()


def keys_without_words(finding):
    # An empty value is not shown, but it may have a value in another finding.
    evidence = {key: value or "x" for key, value in finding.evidence.items() if key != "fix_proof"}
    return set(re.findall(r'data-raw-key="(.*?)"', page_of(evidence, finding.kind)))


@pytest.mark.slow
def test_every_key_of_every_kind_of_finding_has_words():
    found = replay(list(demo.history(START, 1)), Settings()).findings
    assert {finding.kind for finding in found} == set(wording.KINDS)
    assert set().union(*map(keys_without_words, found)) == set()


@pytest.mark.slow
@pytest.mark.parametrize("name", short_and_long(SCENARIOS, short=["repaired_host_and_card"]))
def test_every_key_of_a_scenarios_findings_has_words(name):
    assert set().union(*map(keys_without_words, replayed(name).findings)) == set()


def test_a_relapse_has_words_and_a_new_key_would_be_noticed():
    stages = Stages()
    stages.send(falling_sick(["h3"], START))
    stages.send([{"type": "reset", "project": "p", "host": "h3", "time": START + 60}])
    (finding,) = stages.send(falling_sick(["h3"], START + DAY)).findings.open_findings()
    assert "relapse_after" in finding.evidence
    finding.evidence["runs"][0]["fan_speed"] = 3
    assert keys_without_words(finding) == {"fan_speed"}


def test_figures_have_units_and_errors_are_links():
    evidence = {"ratio": 3.5, "seconds": 30.5, "interval": [0.05, 0.2], "signatures": ["ab12"]}
    for words in ("earlier time 3.5 times", "Takes now 30.5 s", "5.0% to 20%"):
        assert words in text_of(evidence, "test_slow")
    assert "signature=ab12" in page_of(evidence)


@pytest.mark.parametrize("total", [1, 500])
def test_a_list_says_so_when_it_is_not_the_whole(total):
    lists = {"runs": [{"run": "a"}], "tests": [{"test": "t"}], "messages": [{"count": 1}]}
    text = text_of(lists | dict.fromkeys(("run_count", "test_count", "failures"), total), "k")
    for words in ("Runs the latest 1 of", "failed most 1 of", "counted in a sample: 1 of"):
        assert (f"{words} {total}" in text) == (total > 1)


def test_a_changes_readings_are_not_plotted_as_mainlines():
    readings = [
        {"time": format_time(time), "value": 0.5, "limit": limit, "commit": commit}
        for time, limit, commit in [(1, 2, "a"), (2, 2, "b"), (3, 0.6, "c")]
    ]
    text = text_of({"change": "7", "readings": readings}, "tolerance_tight")
    assert "Limit on mainline: 2 " in text
    assert "own limit: 0.6 in 7" in text


def test_an_unknown_kind_and_unknown_keys_are_put_into_words():
    evidence = {"peak_rpm": 12000, "stall_rate": 0.25, "samples": [{"host": "a", "is_hot": True}]}
    html = page_of(evidence, host="a", fan="3")
    for text in (
        "Fan stalled",
        "fan 3",
        "Peak rpm",
        "12,000",
        "25%",
        "Is hot",
        "yes",
        "host?host=a",
    ):
        assert text in html


@given(st.dictionaries(KEYS, VALUES))
def test_any_evidence_renders_as_text(evidence):
    html = page_of(evidence, kind=HOSTILE, rack=HOSTILE)
    assert "It stalls." in html
    assert "<img" not in html
    assert "\x1b" not in html


@pytest.mark.parametrize(
    ("address", "is_link"),
    [
        ("https://ci.example/1?a=b", True),
        ("HTTP://ci.example", True),
        ("javascript:alert(1)//https://a", False),
        ("data:text/html,a", False),
        ("//ci.example", False),
    ],
)
def test_only_web_addresses_become_links(address, is_link):
    assert (f'href="{address}"' in page_of({"url": address})) == is_link
