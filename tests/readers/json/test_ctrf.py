"""CTRF reports."""

from tests.support.reading import WRITTEN, read, read_files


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
    assert found.outcomes == [("b", "pass")]
    assert found.problems[0].rejected
