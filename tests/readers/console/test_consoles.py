"""go test, CTest, GoogleTest and TAP, and what CI systems do to any console."""

import pytest

from tests.support.reading import read, recorded, recorded_text
from whyred.events.times import parse_time

STAMP = "2025-03-04T09:15:00"
DECORATIONS = {
    "jenkins": lambda line: f"[{STAMP}.000Z] {line}\n",
    "jenkins with lost line ends": lambda line: f"[{STAMP}.000Z] {line} ",
    "jenkins with notes": lambda line: f"09:15:00  \x1b[8mha:////4Kx==\x1b[0m{line}\n",
    "github": lambda line: f"{STAMP}.0000000Z {line}\r\n",
    "gh run view": lambda line: f"test (gpu)\tRun tests\t{STAMP}.0000000Z {line}\n",
    "gitlab": lambda line: f"section_start:1:step\r\x1b[0K{line}\x1b[0;m\n",
    "gitlab in pieces": lambda line: (
        f"{STAMP}.000000Z 01O {line[:9]}\n{STAMP}.000000Z 01O+{line[9:]}\n"
    ),
    "buildkite": lambda line: f"\x1b_bk;t=1741079700000\x07{line}\r\n",
    "colours": lambda line: f"\x1b[1m\x1b[32m{line}\x1b[0m\n",
    "bare CR": lambda line: f"{line}\r",
    "web page": lambda line: line.replace(" ", "\xa0") + "\n",
}
CONSOLES = [
    "pytest/basics.log",
    "pytest/crash-xdist.log",
    "cpp/ctest.log",
    "cpp/gtest.log",
    "go/all.jsonl",
    "node/node.tap",
]
CTEST = [
    ("adds", "pass"),
    ("multiplies", "fail"),
    ("aborts", "crash"),
    ("hangs", "timeout"),
    ("skips", "skip"),
    ("disabled", "skip"),
    ("absent", "error"),
    ("second try", "fail"),
]


def _decorated(name, style):
    return "".join(map(DECORATIONS[style], recorded_text(name).split("\n")))


@pytest.mark.parametrize("style", DECORATIONS)
@pytest.mark.parametrize("name", CONSOLES)
def test_decoration_changes_nothing(name, style):
    fields = ("suite", "test", "outcome", "duration", "message")
    found = read(_decorated(name, style))
    assert found.column(*fields) == recorded(name).column(*fields)
    assert found.events
    assert not found.problems


@pytest.mark.parametrize("style", ["jenkins", "github", "gitlab in pieces", "buildkite"])
def test_a_timestamp_dates_the_result(style):
    assert set(read(_decorated("cpp/gtest.log", style)).column("time")) == {parse_time(STAMP + "Z")}


def test_several_runners_in_one_log_are_all_read():
    noise = "make: Entering directory\nok\nok  \texample.com/pkg\t0.1s\nok: [rig-1]\nPASSED\n"
    found = read(noise + noise.join(map(recorded_text, CONSOLES)) + noise)
    assert found.outcomes == [verdict for name in CONSOLES for verdict in recorded(name).outcomes]
    assert not found.problems


def test_a_long_log_with_lost_line_ends_is_read_whole():
    lines = [f"[{STAMP}.000Z] [gw0] [ 50%] PASSED t.py::test_{n} " for n in range(40_000)]
    assert read("".join(lines)).column("test") == [f"test_{n}" for n in range(40_000)]


def test_go():
    found = recorded("go/all.jsonl")
    results = [
        (suite.rpartition("/")[2], *rest)
        for suite, *rest in found.column("suite", "test", "outcome")
    ]
    assert sorted(results) == [
        ("broken", "(package)", "error"),
        ("calc", "TestAdd", "pass"),
        ("calc", "TestDivide", "fail"),
        ("calc", "TestSkipped", "skip"),
        ("calc", "TestTable", "fail"),
        ("calc", "TestTable/large", "fail"),
        ("calc", "TestTable/small", "pass"),
        ("exits", "(package)", "error"),
        ("exits", "TestFine", "pass"),
        ("hangs", "TestHangs", "crash"),
        ("hangs", "TestWaits", "crash"),
        ("panics", "TestPanics", "crash"),
    ]
    assert found.only("TestDivide").message == "calc_test.go:7: divided by zero"
    assert any("undefined: missing" in message for message in found.column("message"))


def test_go_test_with_no_final_event_passes_with_its_package():
    assert recorded("go/benchmark.jsonl").outcomes == [("BenchmarkAdd", "pass")]


def test_go_test_with_no_final_event_crashed_if_the_stream_is_cut():
    found = read("\n".join(recorded_text("go/benchmark.jsonl").splitlines()[:-3]))
    assert found.outcomes == [("BenchmarkAdd", "crash")]
    assert found.problems[0].cut


def test_go_count_gives_repeats():
    assert recorded("go/twice.jsonl").column("attempt", "repeat") == [
        (1, 1),
        (1, 1),
        (1, 2),
        (1, 2),
    ]


def _go_run(**outcomes):
    event = '{{"Action":"{}","Package":"p","Test":"{}"}}\n'.format
    tests = "".join(event("run", test) + event(end, test) for test, end in outcomes.items())
    return tests + event("fail" if "fail" in outcomes.values() else "pass", "")


def test_go_rerun_of_failures_gives_attempts():
    log = _go_run(A="pass", B="fail", C="fail") + _go_run(B="pass") + _go_run(C="fail") * 2
    assert read(log).column("test", "attempt", "repeat")[3:] == [
        ("B", 2, 1),
        ("C", 2, 1),
        ("C", 3, 1),
    ]


def test_go_whole_second_run_is_no_retry():
    found = read(_go_run(A="pass", B="fail") + _go_run(A="pass", B="pass"))
    assert found.column("attempt", "repeat")[2:] == [(1, 2), (1, 2)]


@pytest.mark.parametrize("name", ["ctest.log", "ctest-verbose.log"])
def test_ctest_counts_its_own_tests_and_quotes_theirs(name):
    found = recorded(f"cpp/{name}")
    assert sorted(found.outcomes) == sorted(CTEST)
    assert "product is off" in found.only("multiplies").message
    assert found.only("hangs").duration == pytest.approx(1, abs=0.5)
    assert not found.problems


def test_ctest_retries_and_repeats():
    retried = recorded("cpp/ctest-retry.log").column("test", "outcome", "attempt")
    assert retried[-2:] == [("second try", "fail", 1), ("second try", "pass", 2)]
    assert recorded("cpp/ctest-repeat.log").column("attempt", "repeat") == [(1, 1), (1, 2)]


def test_console_and_report_agree_on_names():
    assert recorded("cpp/ctest.xml").column("suite", "test") == [("", test) for test, _ in CTEST]
    report = recorded("cpp/gtest.xml").column("suite", "test", "outcome")
    report.remove(("Kernels", "DISABLED_Divides", "skip"))
    assert recorded("cpp/gtest.log").column("suite", "test", "outcome") == report
    assert [outcome for *_, outcome in report] == ["pass", "fail", "skip", "pass", "fail"]


def test_googletest_crash():
    found = recorded("cpp/gtest-crash.log")
    assert found.outcomes[-1] == ("Aborts", "crash")
    assert not found.problems


def test_googletest_brief_gives_failures_and_a_warning():
    found = recorded("cpp/gtest-brief.log")
    assert found.outcomes == [("Multiplies", "fail"), ("Fit/1", "fail")]
    assert found.severities == ["warning"]


def test_tap_from_node():
    found = recorded("node/node.tap")
    assert found.outcomes == [
        ("adds #1", "pass"),
        ("totals", "fail"),
        ("ships", "skip"),
        ("refunds", "xfail"),
        ("checkout", "fail"),
    ]
    assert "total is off" in found.only("totals").message
    assert "not ok 2 - prints" in found.only("checkout").message
    assert all(0 < duration < 1 for duration in found.column("duration"))


@pytest.mark.parametrize(
    ("text", "verdicts", "severities"),
    [
        ("ok\nnot ok\n1..2\n", [("test 1", "pass"), ("test 2", "fail")], []),
        ("1..1\nok 1 - a # TODO\n1..1\nok 1 - b\n", [("a", "xpass"), ("b", "pass")], []),
        ("1..3\nok 1 a\nBail out! no card\nok 2 b\n", [("a", "pass")], ["warning"]),
        ("1..3\nok 1 a\n", [("a", "pass")], ["error"]),
        ("ok 1 a\n1..2\n", [("a", "pass")], ["warning"]),
        ("1..0 # SKIP no card\n", [], []),
        ("1..1\nok 1 a\n  ---\n  log: |\n    not ok 2\n  ...\n", [("a", "pass")], []),
    ],
)
def test_tap_plans(text, verdicts, severities):
    found = read(text)
    assert (found.outcomes, found.severities) == (verdicts, severities)


def test_tap_under_prove_takes_the_script_as_suite():
    found = read("t/a.t .. \n1..1\nok 1 - x\nok\nt/bb.t ... \nok 1 - x\n1..1\nok\n")
    assert found.column("suite", "test") == [("t/a.t", "x"), ("t/bb.t", "x")]


@pytest.mark.parametrize(("name", "test"), [("hooks.xml", "adds"), ("hooks.tap", "cart adds")])
def test_a_mocha_hook_is_an_error_of_its_test(name, test):
    assert recorded(f"node/{name}").outcomes == [(test, "error")]
