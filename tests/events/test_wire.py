import math

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.events import NOW, START, lines, result, run_end
from whyred.events import limits
from whyred.events.errors import InvalidEventError
from whyred.events.model import Measurement, Result, RunEnd
from whyred.events.partitioning import partition_key, partition_of
from whyred.events.text import printable
from whyred.events.wire import decode_event, decode_lines, encode_event, pack_lines


def decode(**fields):
    return decode_event(orjson.dumps(result(**fields)), NOW)


@pytest.mark.parametrize(
    "time",
    [START, "2024-01-01T00:00:00Z", "2024-01-01t08:00:00.000+08:00", "2023-12-31 19:00:00-0500"],
)
def test_every_spelling_of_a_time_is_the_same_moment(time):
    assert decode(time=time).time == START


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"outcome": "ok"}, "outcome"),
        ({"host": None}, "missing required field `host`"),
        ({"test": ""}, "test"),
        ({"attempt": 0}, "attempt"),
        ({"time": "2024-01-01T00:00:00"}, "with a zone"),
        ({"time": "2024-13-01T00:00:00Z"}, "RFC 3339"),
        ({"time": NOW + 3601}, "future"),
        ({"time": START * 1000}, "sends seconds"),
        ({"time": -1}, "before 1970"),
        ({"v": 2}, "reads version 1"),
        ({"type": "metric"}, "run_end"),
        ({"host": "h" * (limits.NAME + 1)}, limits.OVER),
    ],
)
def test_a_rejection_names_its_cause(fields, reason):
    (rejection,) = decode_lines(lines([result(**fields)]), NOW).rejections
    assert reason in rejection.reason


def test_numbers_nulls_and_unknown_fields_are_taken_as_meant():
    loose = decode(run=7, change=12.0, devices=[4], attempt=2.0, suite=None, colour="red")
    assert loose == decode(run="7", change="12", devices=["4"], attempt=2)


def test_a_negative_duration_costs_only_the_duration():
    assert decode(duration=-5).duration is None


def test_a_bad_line_costs_only_itself_wherever_it_stands():
    sent = lines(result(test=f"t{number}") for number in range(600))
    for place in (0, 1, 255, 256, 599):
        sent[place] = b'{"project": '
    sent[300], sent[301] = b"  \r", orjson.dumps(run_end())
    decoded = decode_lines(sent, NOW)
    assert [rejection.line for rejection in decoded.rejections] == [1, 2, 256, 257, 600]
    assert len(decoded.events) == 594
    for event, number, line in zip(decoded.events, decoded.numbers, decoded.lines, strict=True):
        assert line == sent[number - 1]
        assert isinstance(event, RunEnd) if number == 302 else event.test == f"t{number - 1}"


def test_a_long_message_keeps_both_ends_and_its_line_fits_a_record():
    decoded = decode_lines(lines([result(message=f"first{'x' * 5_000_000}last")]), NOW)
    message = decoded.events[0].message
    assert (message[:5], message[-4:], len(message)) == ("first", "last", limits.MESSAGE)
    assert len(decoded.lines[0]) < 2 * limits.MESSAGE


def test_nesting_is_limited_but_brackets_in_text_are_not():
    def nested(depth):
        return orjson.dumps(result())[:-1] + b',"x":' + b"[" * depth + b"]" * depth + b"}"

    sent = [nested(200), nested(limits.NESTING), nested(10**6), *lines([result(message="[" * 900)])]
    decoded = decode_lines(sent, NOW)
    assert decoded.numbers == [1, 4]
    assert all("nest" in rejection.reason for rejection in decoded.rejections)


def test_an_event_too_large_for_a_record_is_refused():
    many = [{"name": f"{n:01000}", "value": 0, "limit": 1} for n in range(limits.MEASUREMENTS)]
    (rejection,) = decode_lines(lines([result(measurements=many)]), NOW).rejections
    assert rejection.reason.startswith(limits.OVER)


def test_readings_that_json_lacks_survive_the_wire():
    event = decode(measurements=[{"name": "m", "value": None, "limit": "Infinity"}])
    (measurement,) = decode_event(encode_event(event), NOW).measurements
    assert math.isnan(measurement.value)
    assert measurement.limit == math.inf


def test_a_name_with_a_lone_surrogate_can_still_be_sent():
    event = Result(**result(test="bad\udcff"))
    assert decode_event(encode_event(event), NOW).test == "bad?"


@given(st.text(st.characters(exclude_categories=()) | st.just("\udcff"), min_size=1), st.floats())
def test_any_text_and_any_reading_is_one_line_of_strict_json(text, number):
    readings = (Measurement(text, number, number),)
    line = encode_event(Result(**result(message=text, labels={text: text}, measurements=readings)))
    sent, clean = orjson.loads(line), text.encode(errors="replace").decode()
    assert line.splitlines() == [line]
    assert (sent["message"], sent["labels"]) == (clean, {clean: clean})
    assert repr(float(sent["measurements"][0]["value"])) == repr(number)


@given(st.binary(max_size=30), st.integers(0, 90))
def test_damage_raises_only_our_error_and_what_passes_can_be_sent_on(damage, place):
    line = orjson.dumps(result(message="text"))
    try:
        event = decode_event(line[:place] + damage + line[place:], NOW)
    except InvalidEventError as error:
        assert str(error)
    else:
        assert decode_event(encode_event(event), NOW) == event


def test_packing_keeps_every_line_in_order_and_under_the_limit():
    sent = [b"x" * size for size in range(1, 60)]
    records = list(pack_lines(sent, 100))
    assert max(map(len, records)) <= 100
    assert b"\n".join(records).split(b"\n") == sent


def test_the_partition_is_that_of_kafkas_java_client():
    # Kafka's own test suite has murmur2("foobar") = -790332482.
    assert partition_of(b"foobar", 1000) == (-790332482 & 0x7FFFFFFF) % 1000
    assert partition_key("p", "", "é") == b"p\x1f\x1f\xc3\xa9"


def test_printable_text_cannot_steer_a_terminal():
    assert printable("a\x1b[2J\nb\u202eé") == "a\\x1b[2J\\nb\\u202eé"
