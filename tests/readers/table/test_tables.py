"""CSV, TSV and the gate log, and the spellings of their dates and numbers."""

from datetime import timedelta, timezone

import pytest

from tests.support.reading import WRITTEN, read
from whyred.events.times import parse_time
from whyred.readers.dates import DateReader
from whyred.readers.values import parse_duration

HISTORY = (WRITTEN / "history.csv").read_text("utf-8")
GATE = (WRITTEN / "gate.txt").read_text("utf-8")
MOMENT = parse_time("2025-03-25T13:15:30Z")


def test_common_column_names_are_known():
    found = read(HISTORY)
    assert found.column("run", "host", "suite", "test", "outcome", "duration", "message") == [
        ("41", "rig-1", "kernels", "adds", "pass", 0.25, ""),
        ("41", "rig-1", "kernels", "größe", "fail", 1024.5, "off by 2, not 1"),
        ("42", "rig-2", "driver", "resets", "skip", 3.0, "needs a card"),
    ]
    assert found.events[0].time == parse_time("2025-03-04T09:15:00Z")


def _separated(separator):
    return HISTORY.replace(",", separator).replace(f"2{separator} not", "2, not")


@pytest.mark.parametrize(
    "content",
    [
        _separated("\t"),
        _separated(" | "),
        "sep=;\n" + _separated(";").replace("0.25", "0,25").replace("1024.5", "1.024,5"),
        "Nightly results,,\nExported on Tuesday\n\n" + HISTORY + "# end\n",
        HISTORY.replace("\n", "\n,,,,,,,\n"),
        HISTORY.replace("\n4", ",,\n4"),
        HISTORY.replace("00,\n", "00\n"),
        HISTORY.replace("\n42", "\n" + HISTORY.partition("\n")[0] + "\n42.0"),
        HISTORY.replace("Test name", "TEST_NAME").replace("failed", "FAILURE"),
        HISTORY.replace("2025-03-04", "04/03/2025").replace("2025-03-25", "25/03/2025"),
        HISTORY.replace("2025-03-04", "3/4/2025").replace("2025-03-25", "3/25/2025"),
    ],
    ids=range(11),
)
def test_a_table_saved_another_way_reads_the_same(content):
    assert read(content) == read(HISTORY)


def test_a_table_saved_as_windows_1252_reads_the_same_with_a_warning():
    found = read(HISTORY.encode("cp1252"))
    assert (found.events, found.severities) == (read(HISTORY).events, ["warning"])
    assert read(HISTORY.encode("cp1252"), encoding="cp1252") == read(HISTORY)


def test_dates_that_read_both_ways_are_refused_until_the_order_is_given():
    table = "test,status,date\na,pass,03/04/2025\n"
    found = read(table)
    assert not found.events
    assert found.problems[0].place == "input:2"
    assert "--date-order" in found.problems[0].message
    assert read(table, date_order="mdy").column("time") == [parse_time("2025-03-04T00:00:00Z")]


def test_a_duration_that_reads_both_ways_is_named():
    table = "test;status;seconds\na;pass;1,234\n"
    assert "--decimal" in read(table).problems[0].message
    assert read(table, decimal="point").column("duration") == [1234]
    assert read(table + "b;pass;0,5\n").column("duration") == [1.234, 0.5]


@pytest.mark.parametrize(
    ("header", "columns", "outcomes"),
    [
        ("name,Verdict", {}, ["fail", "pass"]),
        ("name,passed", {}, ["pass", "fail"]),
        ("name,exit code", {}, ["fail", "pass"]),
        ("Prüfung,Gut", {"test": "prüfung", "passed": "Gut"}, ["pass", "fail"]),
        ("name,status", {"failed": "status"}, ["fail", "pass"]),
    ],
)
def test_outcomes_as_one_and_zero(header, columns, outcomes):
    assert read(f"{header}\na,1\nb,0\n", columns=columns).column("outcome") == outcomes


@pytest.mark.parametrize(
    ("table", "columns", "advice"),
    [
        ("name,status\na,1\n", {}, "--column 'failed=status'"),
        ("name,grade\na,pass\n", {}, "--column outcome=NAME with one of name, grade"),
        ("name,status\na,pass\n", {"host": "box"}, "no column 'box'"),
        ("what,grade\na,pass\n", {"test": "wat", "outcome": "grad"}, "no column 'wat'"),
    ],
)
def test_a_table_that_cannot_be_understood_says_what_to_give(table, columns, advice):
    found = read(table, columns=columns)
    assert not found.events
    assert advice in found.problems[0].message


@pytest.mark.parametrize(
    ("columns", "cells", "time", "duration"),
    [
        ("time", "2.5", 1.0, 2.5),
        ("time", "2025-03-25 13:15:30", MOMENT, None),
        ("date,time", "2025-03-25,13:15:30", MOMENT, None),
        ("timestamp,Time (ms)", f"{MOMENT},250", MOMENT, 0.25),
        ("durationMs", "250", 1.0, 0.25),
    ],
)
def test_what_a_time_column_holds(columns, cells, time, duration):
    found = read(f"test,result,{columns}\na,ok,{cells}\n", time=1.0)
    assert found.column("time", "duration") == [(time, duration)]


def test_other_columns():
    found = read('nodeid,outcome,attempt,gpus,pr\nt/a.py::B::c,failed,2,"4,5",17\n')
    assert found.column("suite", "test", "attempt", "devices", "change") == [
        ("t.a.B", "c", 2, ("4", "5"), "17")
    ]


def test_a_bad_row_costs_only_itself():
    rows = [
        "a,maybe,",
        ",pass,",
        "c,pass,never",
        "d,pass,,x",
        "e,pass,2999-01-01",
        "f,pass,",
        'g,"pass',
    ]
    found = read("\n".join(["test,status,date", *rows]))
    assert found.column("test") == ["f"]
    assert [problem.place for problem in found.problems if problem.rejected] == [
        f"input:{line}" for line in (2, 3, 4, 5, 6, 8)
    ]


def test_a_row_of_totals_is_no_test():
    found = read("name,verdict\na,1\nb,1\nTotal,2\n")
    assert (found.column("test"), found.severities) == (["a", "b"], ["note"])


def test_a_log_that_starts_with_a_table_is_a_log():
    log = "name | status\ngpu0 | ok\n" + "".join(f"t.py::t{n} PASSED\n" for n in range(20))
    assert len(read(log).events) == 20


def test_a_log_whose_job_and_step_sound_like_columns_is_a_log():
    assert len(read("test\tResult\t2025-03-04T09:15:00.0000000Z t.py::a PASSED\n" * 3).events) == 3


def test_gate_log():
    found = read(GATE)
    assert found.column("run", "build", "host", "devices", "test", "outcome", "duration")[2:4] == [
        ("9001/a1f0", "9001", "10_0_0_1", ("2",), "test_shape", "fail", 1024.125),
        ("9002/b2e1", "9002", "10_0_0_2", ("1",), "test_norm_f16", "pass", 16.642),
    ]
    first = found.events[0]
    assert (first.suite, first.platform, first.labels) == (
        "test_norm",
        "NPU_LINUX",
        {"level": "level0"},
    )
    assert first.time == parse_time("2025-03-14T19:06:10Z")


@pytest.mark.parametrize(
    "content",
    [
        GATE.replace(",", ";").replace("16.642", "16,642"),
        "Gate failures, March\n" + GATE.replace("2025-03-14", "14.03.2025"),
        "".join(f"[2025-03-15T00:00:00.000Z] {line}\n" for line in GATE.splitlines()),
    ],
    ids=["semicolons", "title and dates", "jenkins"],
)
def test_a_gate_log_saved_another_way_reads_the_same(content):
    assert read(content) == read(GATE)


def test_a_gate_block_pasted_twice_gives_duplicates():
    assert read(GATE * 2).events == read(GATE).events * 2


def test_a_gate_row_cut_short_is_rejected():
    found = read(GATE[: GATE.rindex("test_shape")])
    assert len(found.events) == 5
    assert [problem.place for problem in found.problems] == ["input:9"]


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-25T13:15:30Z",
        "2025-03-25T 13:15:30",
        "2025-03-25 21:15:30 +0800",
        "2025/03/25 13:15:30 UTC",
        "25.03.2025 13:15:30,000",
        "3/25/25 1:15:30 PM",
        "March 25th, 2025 at 1:15:30 p.m.",
        "25-Mar-2025 13:15:30",
        "Tue Mar 25 13:15:30 UTC 2025",
        "2025年3月25日 13:15:30",
        "20250325131530",
        "1742908530",
        "1742908530000",
        "45741.55243055556",
    ],
)
def test_date_spellings(text):
    assert DateReader().read(text) == MOMENT


def test_a_zone_abbreviation_needs_the_zone_to_be_given():
    with pytest.raises(ValueError, match="CST"):
        DateReader().read("2025-03-25 21:15:30 CST")
    assert DateReader(timezone(timedelta(hours=8))).read("2025-03-25 21:15:30 CST") == MOMENT


@pytest.mark.parametrize(
    "text", ["90.5", "1m30.5s", "1:30,5", "00:01:30.5", "90 500 ms", "PT1M30.5S"]
)
def test_duration_spellings(text):
    assert parse_duration(text) == 90.5
