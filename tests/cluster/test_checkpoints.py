"""The checkpoint protocol, with owners that freeze, die and wake at every possible point."""

import asyncio
import itertools
import json
import random
from contextlib import suppress

import pytest

from tests.cluster.memory_log import MemoryLog
from whyred.checkpoint.blobs import Checkpoint
from whyred.cluster.checkpoints import Changelog, FencedError
from whyred.events.errors import StoredFormatError


class Owner:
    """Its state is a history of steps. Each step adds a blob, and the head names them all."""

    def __init__(self, log, name):
        self.changelog = Changelog(log, part_bytes=60)
        self.name, self.history, self.blobs = name, [], {}

    async def claim(self):
        if saved := await self.changelog.claim(self.name):
            self.history, live = json.loads(saved.head)
            self.blobs = dict(saved.blobs)
            assert self.blobs == {i: self._blob(i) for i in live}

    async def step(self, remove=()):
        blob_id = len(self.history)
        self.history.append(f"{self.name}{blob_id}")
        self.blobs = {i: blob for i, blob in self.blobs.items() if i not in remove}
        self.blobs[blob_id] = self._blob(blob_id)
        head = json.dumps([self.history, list(self.blobs)]).encode()
        await self.changelog.store(Checkpoint(head, {blob_id: self.blobs[blob_id]}, list(remove)))

    def _blob(self, blob_id):
        return self.history[blob_id].encode() * 40


async def claimed(log, name):
    owner = Owner(log, name)
    await owner.claim()
    return owner


@pytest.mark.parametrize("seed", range(150))
async def test_no_confirmed_checkpoint_is_lost_however_owners_and_compaction_interleave(seed):
    chance = random.Random(seed)
    confirmed = []

    async def pause():
        if chance.random() < 0.3:
            log.compact()
        for _ in range(chance.choice([1] * 20 + [10, 100])):
            await asyncio.sleep(0)

    async def work(name):
        owner = Owner(log, name)
        with suppress(FencedError):
            await owner.claim()
            for _ in range(6):
                await owner.step(remove=[i for i in owner.blobs if chance.random() < 0.4])
                confirmed.append(list(owner.history))

    log = MemoryLog(pause)
    owners = []
    for name in "abcde":
        owners.append(asyncio.create_task(work(name)))
        for _ in range(chance.choice([1, 10, 100, 400])):
            await asyncio.sleep(0)
        if chance.random() < 0.3:
            chance.choice(owners).cancel()
    for ending in await asyncio.gather(*owners, return_exceptions=True):
        assert ending is None or isinstance(ending, asyncio.CancelledError)

    last = await claimed(log, "z")
    assert [last.history[: len(history)] for history in confirmed] == confirmed


async def test_a_predecessor_that_wakes_stands_down_and_its_successor_carries_on():
    log = MemoryLog()
    old = await claimed(log, "a")
    await old.step()
    new = await claimed(log, "b")
    await new.step()
    with pytest.raises(FencedError):
        await old.step(remove=[0])
    await new.step()
    log.compact()
    assert (await claimed(log, "c")).history == ["a0", "b1", "b2"]


async def test_a_new_owner_takes_in_what_landed_after_its_recovery():
    log = MemoryLog()
    old = await claimed(log, "a")
    await old.step()
    new = Owner(log, "b")
    new.changelog.absorb(0, log.records)
    await old.step(remove=[0])
    await new.claim()
    assert new.history == ["a0", "a1"]


async def test_records_that_would_leave_a_hole_are_read_again():
    log = MemoryLog()
    await (await claimed(log, "a")).step()
    new = Owner(log, "b")
    new.changelog.absorb(2, log.records[2:])
    await new.claim()
    assert new.history == ["a0"]


async def test_a_checkpoint_cut_short_anywhere_leaves_a_whole_one_and_is_cleared_away():
    log = MemoryLog()
    owner = await claimed(log, "a")
    await owner.step()
    before = log.end
    await owner.step(remove=[0])
    records, histories = log.records, []
    for end in range(before, log.end + 1):
        log.records, log.end = records[:end], end
        heir = await claimed(log, "b")
        histories.append(list(heir.history))
        await heir.step(remove=list(heir.blobs))
        generations = {key.split(b"/")[1] for key in log.live_keys() - {b"claim"}}
        assert generations == {b"%d" % heir.changelog.generation}
    assert [history for history, _ in itertools.groupby(histories)] == [["a0"], ["a0", "a1"]]


async def test_a_lost_blob_is_refused_with_what_to_do():
    log = MemoryLog()
    await (await claimed(log, "a")).step()
    await log.append([(b"blob/0/0/1", None)])
    with pytest.raises(StoredFormatError, match=r"lost blob/0/0/1.*whyred rebuild"):
        await claimed(log, "b")


async def test_a_commit_of_a_later_release_is_refused():
    log = MemoryLog()
    await log.append([(b"commit/0", b'{"v": 2}')])
    with pytest.raises(StoredFormatError, match=r"version 2.*upgrade"):
        await claimed(log, "a")
