import sqlite3
from contextlib import closing

import pytest

from tests.support.events import NOW, history, lines, result
from whyred.embedded.database import FILE_NAME, Database
from whyred.embedded.pipeline import EmbeddedPipeline
from whyred.events.errors import UnavailableError
from whyred.events.partitioning import Routed
from whyred.events.times import DAY
from whyred.events.wire import decode_lines
from whyred.settings import Settings


async def session(folder, events, now=NOW):
    """Start, publish, stop, and give the project's totals."""
    pipeline = EmbeddedPipeline(folder, Settings(), clock=lambda: now)
    await pipeline.start()
    try:
        await pipeline.publish(Routed.of(decode_lines(lines(events), now)))
    finally:
        await pipeline.stop()
    return pipeline.engine.judge_stage.projects["p"].totals


async def test_raw_results_are_let_go_after_their_time_and_the_counts_stay(tmp_path):
    await session(tmp_path, [result(time=NOW)])
    await session(tmp_path, [result(time=NOW + 30 * DAY, run="2")], NOW + 30 * DAY)
    totals = await session(tmp_path, [result(time=NOW + 40 * DAY, run="3")], NOW + 40 * DAY)
    with closing(Database(tmp_path)) as database:
        assert [record.offset for record in database.records(0)] == [1, 2]
    assert totals.results == 3


def refuse_writes(folder, table):
    """SQLite reports a missing table as it does a full disk: as an operational error."""
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        database.execute(f"ALTER TABLE {table} RENAME TO away")

    def allow():
        with closing(sqlite3.connect(folder / FILE_NAME)) as database:
            database.execute(f"ALTER TABLE away RENAME TO {table}")

    return allow


async def test_what_cannot_be_logged_is_refused_and_not_counted(tmp_path):
    pipeline = EmbeddedPipeline(tmp_path, Settings())
    await pipeline.start()
    allow = refuse_writes(tmp_path, "log")
    with pytest.raises(UnavailableError, match="data folder"):
        await pipeline.publish(Routed.of(decode_lines(lines([result(run="refused")]), NOW)))
    assert pipeline.unready()
    allow()
    await pipeline.publish(Routed.of(decode_lines(lines([result()]), NOW)))
    await pipeline.stop()
    assert list(pipeline.engine.judge_stage.projects["p"].store.runs) == ["1"]


async def test_results_outlive_a_checkpoint_that_fails(tmp_path):
    events = history(2)
    await session(tmp_path, events[:50])
    pipeline = EmbeddedPipeline(tmp_path, Settings(), clock=lambda: NOW)
    await pipeline.start()
    allow = refuse_writes(tmp_path, "heads")
    await pipeline.publish(Routed.of(decode_lines(lines(events[50:]), NOW)))
    await pipeline.stop()
    allow()
    totals = await session(tmp_path, events)
    assert (totals.results, totals.duplicates) == (len(events), len(events))
