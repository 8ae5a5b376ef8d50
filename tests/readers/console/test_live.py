"""Reading output that is still being written."""

import time

import pytest

from tests.support.reading import WRITTEN, Growing, Read, recorded, recorded_text
from whyred.readers.console.live import LiveReader
from whyred.readers.reading import Problem, ReadOptions, read_stream

BANNER = "===== test session starts ====="


@pytest.fixture
def reader():
    return LiveReader(ReadOptions(project="shop", run="7", host="rig-1"))


def _feed(reader, *lines):
    return Read.of(item for line in lines for item in reader.feed(line))


@pytest.mark.parametrize(
    "name",
    [
        "pytest/basics.log",
        "pytest/basics-xdist.log",
        "pytest/basics-dots.log",
        "pytest/unittest.log",
        "pytest/reruns.log",
        "pytest/import.log",
        "pytest/crash.log",
        "pytest/crash-xdist.log",
        "cpp/ctest.log",
        "cpp/gtest-crash.log",
        "go/all.jsonl",
        "node/node.tap",
    ],
)
def test_gives_what_the_saved_log_does(reader, name):
    fed = _feed(reader, *recorded_text(name).splitlines(keepends=True))
    live = Read.of([*fed.events, *reader.finish()])
    fields = ("suite", "test", "outcome", "attempt", "repeat")
    assert sorted(live.column(*fields)) == sorted(recorded(name).column(*fields))
    assert set(live.column("project", "run", "host")) == {("shop", "7", "rig-1")}


@pytest.mark.parametrize(
    "lines",
    [
        ["[ RUN      ] S.a", "[  FAILED  ] S.a (1 ms)"],
        ['{"Action":"fail","Package":"p","Test":"a"}'],
        ["1..2", "not ok 1 - a"],
        ["Test project /x", "    Start 1: a", "1/2 Test #1: a ....***Failed    0.01 sec"],
        [BANNER, "t.py::a FAILED [ 50%]"],
        [BANNER, "t.py::a ", "[gw0] [ 50%] FAILED t.py::a "],
    ],
)
def test_a_result_comes_once_the_output_is_quiet(reader, lines):
    before = time.time()
    found = Read.of([*_feed(reader, *lines).events, *reader.idle()])
    assert found.outcomes == [("a", "fail")]
    assert found.events[0].time == pytest.approx(before, abs=60)


def test_a_slow_teardown_still_gives_one_result(reader):
    _feed(reader, BANNER)
    assert reader.idle("t.py::a PASSED [ 50%]") == []
    assert _feed(reader, "t.py::a PASSED [ 50%]").events == []
    assert reader.idle("t.py::a ERROR [ 50%]") == []
    _feed(reader, "t.py::a ERROR [ 50%]")
    assert Read.of(reader.idle("t.py::b ")).outcomes == [("a", "error")]


@pytest.mark.parametrize(
    ("lines", "unfinished"),
    [
        ([BANNER], "t.py::a "),
        ([BANNER, "scheduling tests via LoadScheduling", "t.py::a "], ""),
        (["[ RUN      ] S.a"], ""),
        (['{"Action":"run","Package":"p","Test":"a"}'], ""),
        (["Test project /x", "    Start 1: a"], ""),
    ],
)
def test_the_running_test_crashed_if_the_command_ends(reader, lines, unfinished):
    assert _feed(reader, *lines).events + reader.idle(unfinished) == []
    found = Read.of(reader.finish())
    assert (found.outcomes, found.problems) == ([("a", "crash")], [])


def test_a_list_of_tests_is_not_a_session(reader):
    assert _feed(reader, "t.py::a", "t.py::b").events + reader.finish() == []


def test_pytest_can_be_left_to_its_plugin(reader):
    reader.ignore_pytest()
    log = recorded_text("pytest/basics-uncaptured.log") + "1..1\nok 1 - a\n"
    found = Read.of([*_feed(reader, *log.splitlines()).events, *reader.finish()])
    assert found.outcomes == [("a", "pass")]


@pytest.mark.parametrize(
    ("pieces", "test"),
    [
        ([None, b"1..2\nok 1 - a", None, b"dds\n", None], "adds"),
        ([(WRITTEN / "events.jsonl").read_bytes()], "größe"),
        ([(WRITTEN / "gate.txt").read_bytes()], "test_norm_f16"),
        ([b"1..2\rok 1 - adds\r", None, None], "adds"),
        ([b"1..2\n", None, b"ok 1 - caf\xe9\n", None], "café"),
        (["1..2\nok 1 - größe\n".encode("utf-16"), None], "größe"),
        ([b"test,status\n", None, b"adds,pass\n"], "adds"),
    ],
)
def test_a_growing_file_yields_before_it_ends(pieces, test):
    items = read_stream(Growing(*pieces), "log", live=True)
    assert next(item for item in items if not isinstance(item, Problem)).test == test
