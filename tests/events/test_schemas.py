import json
import math
import re

import msgspec
import orjson
import pytest
from jsonschema import Draft202012Validator

from tests.support.events import NOW, START, result, run_end
from tests.support.shared import ROOT
from whyred.demo import history
from whyred.events import limits
from whyred.events.model import JobStatus, Reset, Result, RunEnd
from whyred.events.wire import decode_lines
from whyred.settings import Settings
from whyred.stages.replay import replay

JOB = {"type": "job", "run": "1/1/job-1", "build": "1", "name": "unit", "status": "queued"}
RECORDS = {
    "result": (Result, result()),
    "runEnd": (RunEnd, run_end()),
    "reset": (Reset, {"type": "reset", "project": "p", "host": "h", "time": START}),
    "job": (JobStatus, JOB | {"project": "p", "time": START}),
}
MEASUREMENT = {"name": "m", "value": 1, "limit": 2}
PROBES = [
    *(None, True, 0, 1, 2, 2.0, -1, 0.5, limits.COUNT, limits.COUNT + 1),
    *("", "x", "pass", "died", "result", "run_end", "reset"),
    *("2024-01-01T00:00:00Z", "2024-01-01T00:00:00", "2024-01-01"),
    *(
        "é" * (size + over)
        for size in (limits.NAME, limits.URL, limits.TEST_NAME)
        for over in (0, 1)
    ),
    *([], ["0"], [3], [""], [None], [[]], ["0"] * limits.DEVICES, ["0"] * (limits.DEVICES + 1)),
    *({}, {"k": "v"}, {"k": 1}, {"": "v"}, {str(n): "" for n in range(limits.LABELS + 1)}),
    *([MEASUREMENT | {"value": value}] for value in (0.1, None, "NaN", "nan", "1", True)),
    *(
        [MEASUREMENT | {"dtype": "bf16"}],
        [{"name": "m"}],
        [MEASUREMENT] * (limits.MEASUREMENTS + 1),
    ),
]


def validator(name):
    schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def accepted(event):
    return bool(decode_lines([orjson.dumps(event)], math.inf).events)


@pytest.mark.parametrize("record", RECORDS)
def test_the_schema_and_the_validator_agree_on_every_field(record):
    schema = validator("event")
    struct, valid = RECORDS[record]
    names = {field.name for field in msgspec.structs.fields(struct)} | {"type"}
    assert set(schema.schema["$defs"][record]["properties"]) == names
    cases = [valid | {name: probe} for name in sorted(names) for probe in PROBES]
    cases += [{key: valid[key] for key in valid if key != absent} for absent in valid]
    disputed = [str(case)[:200] for case in cases if schema.is_valid(case) != accepted(case)]
    assert not disputed


def test_the_examples_for_producers_are_valid():
    examples = re.findall(r"```json\n(.*)\n", (ROOT / "schemas" / "README.md").read_text())
    assert [accepted(json.loads(example)) for example in examples] == [True, True, True]


@pytest.mark.slow
def test_findings_of_every_kind_fit_their_schema():
    schema = validator("finding")
    findings = replay(history(NOW, 1), Settings()).findings
    described = {
        k for rule in schema.schema["allOf"] for k in rule["if"]["properties"]["kind"]["enum"]
    }
    assert {finding.kind for finding in findings} >= described
    for finding in findings:
        schema.validate(finding.to_json())
