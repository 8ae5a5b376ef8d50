import json

import pytest
from click.testing import CliRunner

from tests.support.events import START, lines, result
from tests.support.shared import shared
from whyred.cli import main
from whyred.events.times import HOUR


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def breakage(tmp_path):
    """Twenty runs on four hosts, newest first, in which one test of five always fails."""
    events = [
        result(
            id=f"{run}.{test}",
            run=f"run-{run}",
            host=f"host-{run % 4}",
            test=f"test_{test}",
            outcome="pass" if test else "fail",
            time=START + run * HOUR + test,
        )
        for run in reversed(range(20))
        for test in range(5)
    ]
    path = tmp_path / "events.jsonl"
    path.write_bytes(b"\n".join(lines(events)) + b"\n")
    return path


def test_json_has_the_counts_the_findings_and_both_causes(breakage):
    done = report(breakage, "--json")
    printed = json.loads(done.stdout)
    first, *_, last = printed.pop("failures")
    (finding,) = printed.pop("findings")
    assert done.exit_code == 0
    outcomes = {"pass": 80, "fail": 20}
    assert printed == {"results": 100, "duplicates": 0, "rejected": 0, "outcomes": outcomes}
    assert (finding["kind"], finding["test"]) == ("test_broken", "test_0")
    assert first.pop("reason")
    assert first.pop("signature") == last["signature"]
    assert first.pop("confidence") > 0.9
    assert first == {
        "id": "0.0",
        "run": "run-0",
        "suite": "",
        "test": "test_0",
        "host": "host-0",
        "attempt": 1,
        "outcome": "fail",
        "cause": "broken",
        "cause_at_run_end": "unknown",
        "confidence_at_run_end": 0,
        "error": "Failed with no message",
    }
    assert last["cause_at_run_end"] == "broken"


def test_repeats_and_bad_lines_are_counted_and_lose_nothing(breakage):
    breakage.write_bytes(breakage.read_bytes() * 2 + lines([result(outcome="maybe")])[0])
    done = report(breakage, "--json")
    printed = json.loads(done.stdout)
    assert (printed["results"], printed["duplicates"], printed["rejected"]) == (100, 100, 1)
    assert done.exit_code == 1


def test_text_puts_findings_first(breakage):
    printed = report(breakage).stdout
    assert printed.startswith("1 open finding")
    assert printed.index("test_0  test broken") < printed.index("100 results: 80 pass, 20 fail")


def test_html_is_never_written_over_an_input_and_a_failure_to_write_is_told(breakage):
    assert report(breakage, "--html", breakage).exit_code == 2
    done = report(breakage, "--html", breakage.parent / "absent" / "report.html")
    assert (done.exit_code, "No such file" in done.stderr) == (1, True)


def test_the_sample_gate_log_blames_one_test_and_no_host():
    printed = json.loads(report(shared("samples/gate-log.txt"), "--json").stdout)
    assert printed["outcomes"] == {"pass": 660, "fail": 66}
    blamed = {(finding["kind"], finding.get("test")) for finding in printed["findings"]}
    assert blamed == {("test_broken", "test_ffn_forward_shape")}
