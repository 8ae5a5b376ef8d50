"""`whyred export`, against both kinds of server."""

import csv
from datetime import UTC

import pyarrow.parquet
import pytest

from tests.support.cluster import wait_for_count
from tests.support.fleet import FLAKE, RUNS, TESTS, one_run, troubled_history
from tests.support.systems import whyred
from tests.support.waiting import wait_for
from whyred.events.times import DAY

pytestmark = pytest.mark.slow
FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\uff1d1"]
OLD_DAYS = 5


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_an_export_has_every_failure_and_days_from_before_the_windows(system, tmp_path):
    server, to = system.server, ("--to", system.server.url, "--project", "p")
    recent = troubled_history()
    for age in range(OLD_DAYS):
        at = recent[0]["time"] - (100 - age) * DAY
        server.post(one_run(f"old-{age}", {"t1": "KeyError: 'old'"}, at))
    wait_for_count(server, "p", OLD_DAYS * TESTS)
    hostile = one_run("=run", {f"t{n}": text for n, text in enumerate(FORMULAS, 1)}, change="9")
    server.post([*recent, *hostile])
    results = (OLD_DAYS + RUNS + 1) * TESTS
    wait_for_count(server, "p", results)
    failures = sum(event.get("outcome") == "fail" for event in [*recent, *hostile])

    assert f"Wrote {failures} failures and" in whyred("export", tmp_path / "all.parquet", *to)
    rows = pyarrow.parquet.read_table(tmp_path / "all.parquet").to_pylist()
    days = [row for row in rows if row["record"] == "day"]
    assert sum(day["results"] for day in days) == results
    assert [day["red_runs"] for day in days[:OLD_DAYS]] == [1] * OLD_DAYS
    assert (rows[0]["cause"], rows[0]["error"], rows[0]["time"].utcoffset()) == (
        "flaky",
        FLAKE,
        UTC.utcoffset(None),
    )
    assert {row["message"] for row in rows if row["run"] == "=run"} == set(FORMULAS)

    whyred("export", tmp_path / "failures.CSV", "--only", "failures", *to)
    rows = read_csv(tmp_path / "failures.CSV")
    assert (len(rows), "results" in rows[0]) == (failures, False)
    assert {row["message"] for row in rows if row["run"] == "'=run"} == {f"'{f}" for f in FORMULAS}

    wait_for(lambda: system.stored_days() == OLD_DAYS, 60, "the closed days to be stored")
    system.lose_raw_results()
    system.rebuild()
    server.post(one_run("after"))
    wait_for_count(server, "p", TESTS)
    whyred("export", tmp_path / "days.csv", "--only", "days", *to)
    assert [row["red_runs"] for row in read_csv(tmp_path / "days.csv")] == [*"1" * OLD_DAYS, "0"]
