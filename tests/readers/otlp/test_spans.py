import contextlib
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.semconv._incubating.attributes import (
    cicd_attributes,
    host_attributes,
    k8s_attributes,
    service_attributes,
    vcs_attributes,
)

from tests.support.events import START
from tests.support.spans import TRACE, as_json, attributes, export, span
from whyred.events.errors import TooLargeError, WhyredError
from whyred.events.model import Result
from whyred.readers.otlp import protobuf
from whyred.readers.otlp import spans as otlp
from whyred.readers.otlp.export import from_json
from whyred.readers.otlp.protobuf import from_protobuf
from whyred.readers.reading import ReadOptions, read_stream

NAME = {"test.case.name": "t"}


def read(content, **options):
    return list(read_stream(io.BytesIO(content), "spans.json", ReadOptions(**options)))


def only(values, resource=None, options=None, **fields):
    request = export(span(1, NAME | values, **fields), resource=resource)
    (item,) = read(as_json(request), **options or {})
    return item


def test_the_conventions_fill_the_event():
    resource = {
        "service.name": "runner",
        "vcs.repository.name": "kestrel",
        "host.name": "gpu-01",
        "host.type": "p5.48xlarge",
        "cicd.pipeline.name": "gate",
        "cicd.pipeline.run.id": 81,
        "cicd.pipeline.task.name": "ops",
        "cicd.pipeline.task.run.id": "3",
        "cicd.pipeline.task.run.url.full": "https://ci.example.org/81/3",
        "vcs.ref.head.name": "faster",
        "vcs.ref.head.revision": "abc",
        "vcs.ref.base.name": "main",
        "vcs.ref.base.revision": "def",
        "vcs.change.id": "12",
    }
    values = {"test.suite.name": "s", "test.case.result.status": "fail", "whyred.attempt": 2}
    values |= {"whyred.devices": [0, 1], "whyred.variant": "bf16", "whyred.worker": "gw1"}
    assert only(values, resource, status={"code": 2, "message": "no"}) == Result(
        project="kestrel",
        run="81/3",
        build="81",
        job="ops",
        host="gpu-01",
        suite="s",
        test="t",
        variant="bf16",
        outcome="fail",
        message="no",
        branch="faster",
        commit="abc",
        change="12",
        target="main",
        base="def",
        time=START + 2,
        duration=2,
        attempt=2,
        id="0000000000000001",
        devices=("0", "1"),
        worker="gw1",
        platform="p5.48xlarge",
        url="https://ci.example.org/81/3",
    )


def test_every_attribute_that_it_reads_is_in_the_published_conventions():
    modules = (cicd_attributes, host_attributes, k8s_attributes, service_attributes, vcs_attributes)
    published = {name for each in modules for name in vars(each).values() if isinstance(name, str)}
    assert {name for names in otlp.CONVENTIONS.values() for name in names} <= published


def test_a_bare_span_is_enough():
    result = only({}, {"service.name": "unknown_service:python"})
    assert (result.project, result.host) == ("default", "unknown")
    assert (result.run, result.outcome) == (TRACE.hex(), "pass")


def test_options_beat_guesses_but_not_facts():
    options = {"project": "given", "run": "given", "host": "given"}
    result = only({}, {"service.name": "guess", "host.name": "fact"}, options)
    assert (result.project, result.run, result.host) == ("given", "given", "fact")


def test_an_error_status_and_its_exception_make_a_failure():
    raised = attributes({"exception.type": "KeyError", "exception.message": "'x'"})
    result = only({}, status={"code": 2}, events=[{"name": "exception", "attributes": raised}])
    assert (result.outcome, result.message) == ("fail", "KeyError: 'x'")


@pytest.mark.parametrize("code", [b"2", b'"2"', b'"STATUS_CODE_ERROR"'])
def test_an_error_status_is_a_failure_however_it_is_spelled(code):
    content = as_json(export(span(1, NAME, status={"code": 2})))
    assert b'"code": 2' in content
    assert read(content.replace(b'"code": 2', b'"code": ' + code))[0].outcome == "fail"


def test_a_pytest_node_id_is_named_as_the_plugin_names_it():
    result = only({"test.case.name": "tests/test_a.py::TestB::test_c[1]"})
    assert (result.suite, result.test) == ("tests.test_a.TestB", "test_c[1]")


def test_equal_names_are_repeats_unless_one_says_that_it_is_a_retry():
    spans = [span(1, NAME), span(1, NAME), span(2, NAME), span(3, NAME | {"whyred.attempt": 2})]
    results = read(as_json(export(*spans)))
    assert [each.repeat for each in results] == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("values", "reason"),
    [({"test.case.result.status": "purple"}, "'purple'"), ({"whyred.attempt": -1}, "'-1'")],
)
def test_a_bad_span_is_named(values, reason):
    assert str(only(values)).startswith("error: spans.json:1: t: ")
    assert reason in str(only(values))


def test_a_collectors_file_loses_only_its_bad_line():
    good = [as_json(export(span(n, {"test.case.name": f"t{n}"}), span(9, {}))) for n in (1, 2)]
    first, problem, second = read(b"\n".join([good[0], b'{"resourceSpans": 5}', good[1], b""]))
    assert (first.test, second.test, problem.place) == ("t1", "t2", "spans.json:2")


def test_an_indented_file_with_a_bom_and_crlf_reads_the_same():
    plain = as_json(export(span(1, NAME)))
    saved = json.dumps(json.loads(plain), indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert read(saved) == read(plain)


SCALARS = st.text() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False)
VALUES = st.dictionaries(st.text(), SCALARS | st.binary() | st.lists(SCALARS), max_size=5)


@given(VALUES, VALUES, st.integers(0, 2**64 - 1), st.text())
def test_protobuf_reads_as_the_real_librarys_json_does(resource, values, end, message):
    ignored = {"name": "", "kind": 1, "flags": 257, "links": [{"trace_id": TRACE}]}
    status = {"code": 2, "message": message}
    one = span(1, values, end_time_unix_nano=end, status=status, events=[{"name": "e"}], **ignored)
    request = export(one, span(2, {}), resource=resource)
    assert from_protobuf(request.SerializeToString()) == from_json(as_json(request))


@given(st.data())
def test_damaged_protobuf_is_read_or_refused_and_nothing_else(data):
    whole = export(span(1, NAME | {"a": [1, 2.5]}), resource={"b": True}).SerializeToString()
    place = data.draw(st.integers(1, len(whole) - 1))
    with pytest.raises(WhyredError, match="cut short or damaged"):
        from_protobuf(whole[:place])
    with contextlib.suppress(WhyredError):
        from_protobuf(whole[:place] + data.draw(st.binary(max_size=4)) + whole[place + 1 :])


@pytest.mark.parametrize("empty_group", [b"\x0a\x00", b"\x8a\x00\x00"], ids=["plain", "padded tag"])
def test_the_fields_of_an_export_are_bounded(empty_group, monkeypatch):
    monkeypatch.setattr(protobuf, "MOST_FIELDS", 10)
    assert len(from_protobuf(empty_group * 10).resource_spans) == 10
    with pytest.raises(TooLargeError):
        from_protobuf(empty_group * 11)


def test_values_nested_without_end_are_refused():
    request = export(span(1, NAME))
    value = request.resource_spans[0].resource.attributes.add(key="deep").value
    for _ in range(200):
        value = value.array_value.values.add()
    with pytest.raises(WhyredError, match="not an OTLP trace export"):
        from_protobuf(request.SerializeToString())
