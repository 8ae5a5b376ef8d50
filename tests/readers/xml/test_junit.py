"""JUnit XML in its dialects, and XML that is damaged."""

import socket
from zoneinfo import ZoneInfo

import pytest

from tests.support.reading import read, recorded, recorded_text
from whyred.events import limits
from whyred.events.times import parse_time

NOON = parse_time("2025-03-04T12:00:00Z")


def _suite(cases='<testcase name="t"/>', attributes=""):
    return f'<testsuite name="s" {attributes}>{cases}</testsuite>'


def test_surefire_counts_elements_and_not_its_header():
    found = recorded("surefire/reruns.xml")
    assert found.column("test", "attempt", "outcome") == [
        ("alwaysFails", 1, "fail"),
        ("alwaysFails", 2, "fail"),
        ("alwaysFails", 3, "fail"),
        ("passes", 1, "pass"),
        ("flaky", 1, "fail"),
        ("flaky", 2, "pass"),
        ("ignored", 1, "skip"),
    ]
    assert set(found.column("suite", "repeat")) == {("shop.CartTest", 1)}


def test_other_equal_names_are_repeats():
    found = read(_suite('<testcase name="t"><failure/></testcase><testcase name="t"/>'))
    assert found.column("outcome", "attempt", "repeat") == [("fail", 1, 1), ("pass", 1, 2)]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1,024.12", 1024.12),
        ("0,03", 0.03),
        ("1.024,12", 1024.12),
        ("4.5e-05", 4.5e-5),
        ("0.25s", 0.25),
        ("1e15", 1e15),
        ("-5", None),
        ("", None),
        ("NaN", None),
        ("soon", None),
    ],
)
def test_a_result_is_never_dropped_over_its_duration(text, seconds):
    report = _suite(f'<testcase name="t" time="{text}"/>', 'timestamp="2025-03-04T12:00:00"')
    assert read(report).column("duration") == [seconds]


@pytest.mark.parametrize(
    ("stamp", "options"),
    [
        ("2025-03-04T12:00:00", {}),
        ("2025-03-04T20:00:00", {"timezone": ZoneInfo("Asia/Shanghai")}),
        ("2025-03-04T13:00:00+01:00", {"timezone": ZoneInfo("Asia/Shanghai")}),
        ("Tue, 04 Mar 2025 12:00:00 GMT", {}),
    ],
)
def test_tests_finish_in_turn_after_the_suite_starts(stamp, options):
    cases = (
        '<testcase name="a" time="2"/><testcase name="b" time="3"/><testcase name="c" time="9"/>'
    )
    found = read(_suite(cases, f'timestamp="{stamp}" time="10"'), **options)
    assert found.column("time") == [NOON + 2, NOON + 5, NOON + 10]


@pytest.mark.parametrize("character", ["\x1b", "&#27;", "&#x1B;", "\x00", "&#0;", "&#xD800;", "&"])
def test_a_forbidden_character_loses_no_case(character):
    report = recorded_text("pytest/basics.xml")
    assert "#x1B" in report
    found = read(report.replace("#x1B", character))
    assert found.outcomes == recorded("pytest/basics.xml").outcomes
    assert not found.problems


def test_messages_keep_their_text_and_lose_their_colours():
    text = "&#27;[31ma &lt; b&#27;[0m <![CDATA[&& <?xml version?>]]>"
    found = read(_suite(f'<testcase name="t"><failure>{text}</failure></testcase>'))
    assert found.column("message") == ["a < b && <?xml version?>"]


def test_entities_are_neither_expanded_nor_fetched(tmp_path):
    private = tmp_path / "private.txt"
    private.write_text("contents")
    doctype = f'<!DOCTYPE t [<!ENTITY a "expanded"><!ENTITY f SYSTEM "{private.as_uri()}">]>'
    found = read(doctype + _suite('<testcase name="&a;"><failure>&f;</failure></testcase>'))
    assert found.column("test", "message") == [("&a;", "&f;")]
    assert found.severities == ["warning"]


def test_joined_reports_read_as_one():
    found = read(recorded_text("cpp/gtest.xml") + recorded_text("surefire/reruns.xml"))
    assert (len(found.events), found.problems) == (6 + 7, [])


def test_a_suite_that_fails_outside_any_test_is_an_error():
    found = read(_suite('<error message="no class"/>'))
    assert found.column("suite", "test", "outcome", "message") == [
        ("s", "(suite)", "error", "no class")
    ]


@pytest.mark.parametrize(
    ("hostname", "given", "host"),
    [
        ("rig-9", "", "rig-9"),
        ("rig-9", "rig-1", "rig-9"),
        ("localhost", "", "unknown"),
        ("3f4e5a6b7c8d", "rig-1", "rig-1"),
        (socket.gethostname(), "rig-1", "rig-1"),
    ],
    ids=["named", "named and given", "placeholder", "container", "this machine"],
)
def test_the_host(hostname, given, host):
    assert read(_suite(attributes=f'hostname="{hostname}"'), host=given).column("host") == [host]


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("<a>" * 1000, "nests deeper"),
        ('<a b="' + "x" * (limits.LINE_BYTES + 2**20), "a tag is over"),
        ("\n</other>", "mismatched tag"),
    ],
    ids=["deep", "huge", "mismatched"],
)
def test_damaged_xml_keeps_what_came_before(rest, reason):
    found = read('<testsuite><testcase name="t"/>' + rest)
    assert found.column("test") == ["t"]
    assert reason in found.problems[0].message
