"""The judge survives its own errors, so a test would pass over them unless it is told."""

import logging

import pytest

from whyred.judge import errors
from whyred.judge.findings.registry import REPORTERS


class _Recorder(logging.Handler):
    def __init__(self):
        super().__init__()
        self.records = []

    def emit(self, record):
        self.records.append(record)


@pytest.fixture(autouse=True)
def logged_judge_errors():
    """Fail a test in which the judge raised. One that expects that empties this list."""
    recorder = _Recorder()
    errors.log.addHandler(recorder)
    yield recorder.records
    errors.log.removeHandler(recorder)
    if recorder.records:
        raise AssertionError("the judge raised an exception") from recorder.records[0].exc_info[1]


def reporter_named(name):
    return next(reporter for reporter in REPORTERS if reporter.name == name)


def raising(*_, **__):
    raise ValueError("a <b>bug</b>")
