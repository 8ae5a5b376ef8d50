"""The events that producers send. An empty string stands for an absent field."""

import math
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from whyred.events import limits
from whyred.events.outcomes import JOB_TEST, Outcome, RunStatus
from whyred.events.times import parse_time

# The gateway puts this before the name of each run that a `write-changes` token sends.
UNTRUSTED = "untrusted:"

Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME)]
Text = Annotated[str, Meta(max_length=limits.NAME)]
Ordinal = Annotated[int, Meta(ge=1, le=limits.COUNT)]

if TYPE_CHECKING:
    Time = float
    Reading = float
else:
    # These may arrive as text, and are floats once `__post_init__` has run.
    Time = float | str
    Reading = float | Literal["NaN", "Infinity", "-Infinity"] | None


def _reading(sent: float | str | None) -> float:
    """Many JSON encoders write NaN as null."""
    return math.nan if sent is None else float(sent)


def _shortened(message: str, test: str) -> str:
    if test != JOB_TEST:
        return limits.shorten(message)
    # Imported here, since compiling its patterns would slow the start of every test run.
    from whyred.events.error_line import shorten_output

    return shorten_output(message)


class Measurement(Struct, omit_defaults=True, gc=False):
    """An error and the tolerance that it was held to."""

    name: Name
    value: Reading
    limit: Reading
    dtype: Text = ""

    def __post_init__(self) -> None:
        self.value, self.limit = _reading(self.value), _reading(self.limit)


class Result(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One attempt of one test."""

    project: Name
    run: Name
    test: Annotated[str, Meta(min_length=1, max_length=limits.TEST_NAME)]
    host: Name
    outcome: Outcome
    time: Time
    v: Literal[1] = 1
    type: Literal["result"] = "result"
    attempt: Ordinal = 1
    repeat: Ordinal = 1
    suite: Annotated[str, Meta(max_length=limits.TEST_NAME)] = ""
    variant: Text = ""
    id: Text = ""
    selector: Annotated[str, Meta(max_length=limits.TEST_NAME)] = ""
    duration: float | None = None
    message: str = ""
    devices: Annotated[tuple[Name, ...], Meta(max_length=limits.DEVICES)] = ()
    worker: Text = ""
    platform: Text = ""
    job: Text = ""
    job_attempt: Text = ""
    build: Text = ""
    url: Annotated[str, Meta(max_length=limits.URL)] = ""
    branch: Text = ""
    commit: Text = ""
    head: Text = ""
    change: Text = ""
    target: Text = ""
    base: Text = ""
    labels: Annotated[dict[Name, Text], Meta(max_length=limits.LABELS)] | None = None
    measurements: Annotated[tuple[Measurement, ...], Meta(max_length=limits.MEASUREMENTS)] = ()

    def __post_init__(self) -> None:
        if isinstance(self.time, str):
            self.time = parse_time(self.time)
        if len(self.message) > limits.MESSAGE:
            self.message = _shortened(self.message, self.test)
        if self.duration and not 0 < self.duration < math.inf:
            self.duration = None


class _NoticeFields(Struct, kw_only=True, omit_defaults=True, tag_field="type"):
    project: Name
    host: Name
    time: Time
    v: Literal[1] = 1

    def __post_init__(self) -> None:
        if isinstance(self.time, str):
            self.time = parse_time(self.time)


class RunEnd(_NoticeFields, kw_only=True, tag="run_end"):
    """Closes one producer's part of a run.

    Of the records that share a run, a host and a `producer`, only the newest counts.
    """

    run: Name
    status: RunStatus
    results: Annotated[int, Meta(ge=0, le=limits.COUNT)]
    producer: Text = ""


class Reset(_NoticeFields, kw_only=True, tag="reset"):
    """Says that a host, or one card of it, was repaired at `time`."""

    device: Text = ""


_LAST_TIME = 2**32
JobState = Literal["queued", "running", "passed", "failed", "cancelled", "skipped"]


class JobStatus(_NoticeFields, kw_only=True, tag="job"):
    """What the CI system says of one attempt of one job. It is no result, and counts nowhere.

    Of the records that share a `run`, the one that is furthest on counts.
    """

    run: Name
    build: Name
    name: Name
    status: JobState
    host: Text = ""
    job_attempt: Ordinal = 1
    workflow: Text = ""
    started: Annotated[float, Meta(ge=0, le=_LAST_TIME)] = 0.0
    step: Text = ""
    step_started: Annotated[float, Meta(ge=0, le=_LAST_TIME)] = 0.0
    runner_failed: bool = False
    platform: Text = ""
    url: Annotated[str, Meta(max_length=limits.URL)] = ""
    head: Text = ""
    branch: Text = ""
    change: Text = ""
    target: Text = ""
    fork: bool = False
    imported: bool = False
    unread_reports: bool = False
    recorded: bool = False


Notice = RunEnd | Reset | JobStatus
Event = Result | Notice
