import random

import numpy as np
import pytest

from tests.support.events import NOW, START, history, lines, result, run_end
from whyred.checkpoint.batches import decode_batch, encode_batch, encode_records
from whyred.events.errors import StoredFormatError
from whyred.events.wire import RECORD_BYTES
from whyred.settings import Settings
from whyred.stages.dedup.stage import DedupStage
from whyred.stages.records import Record
from whyred.store.batch.columns import ROW, concatenate


def batch_of(events):
    (batch,) = DedupStage(Settings()).process([Record(9, b"\n".join(lines(events)), NOW)]).evidence
    return batch


def contents(batch):
    plain = [name for name in ROW.names if name not in ("part", "slot")]
    return (
        [batch.rows[name].tobytes() for name in plain],
        [batch.parts[part] for part in batch.rows["part"]],
        [batch.slots[slot] for slot in batch.rows["slot"]],
        (list(batch.details), batch.names, batch.duplicates.tolist(), batch.notices, batch.project),
    )


def test_a_batch_comes_back_bit_for_bit():
    measured = [{"name": "m", "value": "Infinity", "limit": 0.1, "dtype": "bf16"}]
    odd = [
        result(outcome="crash", id="e1", message="boom", labels={"a": "b"}, attempt=2**31 - 1),
        result(test="slow", duration=1e9, time=START + 0.001, measurements=measured),
    ]
    batch = batch_of([*history(3), *odd, *odd, run_end()])
    assert len(batch.duplicates) == 2
    assert contents(decode_batch(encode_batch(batch))) == contents(batch)


def test_a_large_batch_becomes_records_that_fit_with_names_ahead_of_their_rows():
    noise = random.Random(1).randbytes
    batch = batch_of(
        result(test=noise(700).hex(), outcome="fail", message=noise(900).hex()) for _ in range(2000)
    )
    records = list(encode_records(batch))
    assert len(records) > 3
    assert max(map(len, records)) <= RECORD_BYTES
    parts, named = list(map(decode_batch, records)), set()
    for part in parts:
        named |= part.names.keys()
        assert named >= set(part.rows["test"].tolist())
    assert contents(concatenate(parts)) == contents(batch)
    assert np.all(np.diff(concatenate(parts).rows["position"]) > 0)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda blob: blob[:-1], "damaged"),
        (lambda blob: blob[:3] + b"\x04" + blob[4:], "version 4.*upgrade whyred"),
        (lambda blob: b"{}", "something else"),
    ],
)
def test_a_damaged_or_newer_blob_is_refused(damage, message):
    with pytest.raises(StoredFormatError, match=message):
        decode_batch(damage(encode_batch(batch_of([result()]))))
