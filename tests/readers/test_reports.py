"""JUnit XML's dialects, TRX and CTRF."""

import socket
from zoneinfo import ZoneInfo

import pytest

from tests.support.reading import WRITTEN, read, read_files, recorded, recorded_text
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
    assert found.verdicts == recorded("pytest/basics.xml").verdicts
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


def test_a_declared_encoding_is_used():
    report = '<?xml version="1.0" encoding="Shift_JIS"?>' + _suite('<testcase name="表示"/>')
    assert read(report.encode("shift_jis")).column("test") == ["表示"]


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
    ("content", "cut_at", "tests"),
    [
        (recorded_text("pytest/basics.xml"), "test_skipped", ["test_passes", "test_fails"]),
        ((WRITTEN / "report.trx").read_text("utf-8"), "Totals (1)", ["Shop.CartTests.Größe"]),
        ((WRITTEN / "report.ctrf.json").read_text("utf-8"), "pays", ["logs in"]),
    ],
    ids=["junit", "trx", "ctrf"],
)
def test_a_report_cut_short_gives_the_results_before_the_cut(content, cut_at, tests):
    found = read(content[: content.index(cut_at)])
    assert found.column("test") == tests
    (problem,) = found.problems
    assert (problem.severity, problem.cut) == ("error", True)
    assert "cut short" in problem.message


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


def test_trx():
    found = read_files(WRITTEN / "report.trx")
    assert found.column("suite", "test", "outcome", "duration") == [
        ("Shop.CartTests", "Größe", "pass", 62.5),
        ("Shop.CartTests", "Totals (1)", "pass", 0.001),
        ("Shop.CartTests", "Totals (2)", "fail", 0.002),
        ("Shop.VanTests", "Ships", "skip", None),
        ("Shop.VanTests", "Waits", "timeout", None),
    ]
    assert found.only("Totals (2)").message == "total is off\nat Totals()"
    assert found.column("host", "time")[0] == ("WIN-RIG", parse_time("2025-03-04T09:15:00Z"))


def test_ctrf():
    found = read_files(WRITTEN / "report.ctrf.json")
    assert found.column("suite", "test", "attempt", "outcome", "duration") == [
        ("shop > login", "logs in", 1, "pass", 1.2),
        ("shop", "pays", 1, "fail", 0.02),
        ("shop", "pays", 2, "pass", 0.03),
        ("shop", "ships", 1, "fail", None),
        ("shop", "ships", 2, "timeout", 5.0),
        ("size.ts", "größe", 1, "skip", 0.0),
    ]
    assert found.events[4].message == "too slow\nship.ts:4"
    assert found.column("variant", "time")[:2] == [("firefox", 1741079700.5), ("", 1741079760)]
    assert set(found.column("branch", "commit")) == {("main", "c0ffee")}


def test_ctrf_test_without_a_status_costs_only_itself():
    found = read('{"results": {"tests": [{"name": "a"}, {"name": "b", "status": "passed"}]}}')
    assert found.verdicts == [("b", "pass")]
    assert found.problems[0].rejected
