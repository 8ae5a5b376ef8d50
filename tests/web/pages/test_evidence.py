"""A finding's page takes any kind of finding and any evidence."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.answers import HOSTILE
from whyred.events.finding import Finding
from whyred.queries import findings
from whyred.web.pages.links import ServerLinks
from whyred.web.pages.rendering import render

KEYS = st.sampled_from(
    [
        *("suite", "test", "hosts", "run", "url", "commit", "message", "time", "value", "limit"),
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
