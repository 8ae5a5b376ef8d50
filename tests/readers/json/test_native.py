"""whyred's own events, as lines and as an array."""

import json

import pytest

from tests.support.reading import WRITTEN, Read, read
from whyred.events import limits
from whyred.readers.reading import ReadOptions, read_paths

LINES = (WRITTEN / "events.jsonl").read_text("utf-8")
RECORDS = [json.loads(line) for line in LINES.splitlines()]


def _without(*fields):
    records = [{k: v for k, v in record.items() if k not in fields} for record in RECORDS]
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
    ids=["array", "indented array", "indented objects"],
)
def test_other_layouts_read_as_lines_do(content):
    assert len(read(LINES).events) == 3
    assert read(content) == read(LINES)


@pytest.mark.parametrize("join", ["\n".join, lambda lines: "[" + ",\n".join(lines) + "]"])
def test_a_bad_record_costs_only_itself_and_is_placed(join):
    good = [json.dumps(RECORDS[1] | {"test": f"t{n}"}) for n in range(5000)]
    bad = ['{"test": "t", "outcome": "pass"}', "7", json.dumps(RECORDS[0] | {"time": 4e9})]
    found = read(join(good[:4000] + bad + good[4000:]))
    assert found.column("test") == [f"t{n}" for n in range(5000)]
    assert [(problem.place, problem.rejected) for problem in found.problems] == [
        (f"input:{line}", True) for line in (4001, 4002, 4003)
    ]


def test_a_line_past_the_limit_costs_only_itself():
    found = read(LINES + '{"a": "' + "x" * 2 * limits.LINE_BYTES + '"}\n' + LINES)
    assert len(found.events) == 6
    assert str(limits.LINE_BYTES) in found.problems[0].message


def test_an_array_cut_short():
    found = read(json.dumps(RECORDS)[:-20])
    assert (len(found.events), found.problems[0].cut) == (2, True)


def test_an_empty_array_is_no_error():
    assert read("[]") == ([], [])


def test_options_fill_and_never_replace():
    found = read(_without("host"), project="other", host="rig-2", branch="main")
    assert found.column("project", "host") == [("shop", "rig-2")] * 3
    assert found.events[0].branch == "main"
    assert read(LINES, labels={"a": "b"}).events[0].labels == {"a": "b"}


def test_fields_that_the_whole_file_lacks_get_defaults():
    found = read(_without("project", "run", "host", "time"), time=5.0)
    ((project, run, host, time),) = set(found.column("project", "run", "host", "time"))
    assert (project, host, time) == ("default", "unknown", 5.0)
    assert read(_without("project", "run", "host", "time")).events[0].run == run


def test_a_detected_job_claims_only_records_without_a_run(tmp_path):
    options = ReadOptions(branch="main").with_defaults({"run": "9", "job": "gpu", "branch": "x"})
    for content, expected in [(LINES, ("41", "", "main")), (_without("run"), ("9", "gpu", "main"))]:
        (tmp_path / "events").write_text(content, "utf-8")
        first = Read.of(read_paths([tmp_path / "events"], options)).events[0]
        assert (first.run, first.job, first.branch) == expected
