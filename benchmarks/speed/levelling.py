"""Ninety simulated days in which every test and host is renamed each ten: does anything grow?"""

import asyncio
import time
from collections.abc import Iterator

from benchmarks.speed.bench import Bench
from benchmarks.speed.meter import megabytes
from benchmarks.speed.scale import Loader
from benchmarks.speed.workload import PARTITIONS, Keyed, Workload
from tools.faults.systems import Cluster
from whyred.cluster.log import Brokers
from whyred.embedded.database import Database
from whyred.embedded.engine import Engine
from whyred.events.times import DAY, span_seconds
from whyred.events.wire import pack_lines
from whyred.settings import Settings
from whyred.stages.records import Record

_DAYS = range(1, 91)
_SAMPLED = (15, 30, 45, 60, 75, 90)
_CHECKPOINTS_A_DAY = 6
# From day 45, when windows and retention are both full. With nothing let go it would be 2.
_LEVEL = 1.15


def levelling(bench: Bench) -> None:
    """A worker's memory, its changelogs, and the single process's folder, over 90 days."""
    daily = bench.sized(60_000)
    workload = Workload(daily * len(_DAYS), tests=5000, per_second=daily / DAY, name_days=10)
    memory, changelog = zip(*_on_kafka(bench, workload, daily), strict=True)
    disk = tuple(_on_disk(bench, workload, daily))
    bench.note("day", "".join(f"{day:9}" for day in _SAMPLED))
    for what, sizes in (("memory", memory), ("changelogs", changelog), ("data folder", disk)):
        bench.note(f"MB of {what}", "".join(f"{size:9.1f}" for size in sizes))
        bench.at_most(f"{what}, day 90 / day 45", sizes[-1] / sizes[_SAMPLED.index(45)], _LEVEL)


def _on_kafka(bench: Bench, workload: Workload, daily: int) -> Iterator[tuple[float, float]]:
    with bench.contest.cluster(workers=1) as cluster:
        loader = Loader(cluster, workload)
        for day, events in zip(_DAYS, workload.parts(daily), strict=True):
            loader.send(events)
            if day in _SAMPLED:
                loader.settle()
                time.sleep(3 * cluster.settings.checkpoint_seconds)
                yield megabytes(cluster.workers[0]), asyncio.run(_live_bytes(cluster)) / 1e6


async def _live_bytes(cluster: Cluster) -> int:
    """What compaction keeps of both changelogs. The broker compacts by the real clock."""
    total = 0
    async with Brokers(cluster.servers, cluster.settings) as brokers:
        for topic in (cluster.topics.test_changelog, cluster.topics.fleet_changelog):
            for partition in range(PARTITIONS):
                sizes: dict[bytes | None, int] = {}
                async for records in brokers.log(topic, partition).read():
                    sizes |= {record.key: len(record.value or b"") for record in records}
                total += sum(sizes.values())
    return total


def _on_disk(bench: Bench, workload: Workload, daily: int) -> Iterator[float]:
    """The single process's own engine and database, since its retention goes by the real clock."""
    folder, settings = bench.contest.new_folder(), Settings()
    engine, database = Engine(settings), Database(folder)
    for day, events in zip(_DAYS, workload.parts(daily), strict=True):
        size = -(-daily // _CHECKPOINTS_A_DAY)
        for first in range(0, daily, size):
            now = workload.start + (day - 1 + min(1, (first + size) / daily)) * DAY
            _store(engine, database, events[first : first + size], now)
            too_old = now - span_seconds(settings.storage.keep_results)
            database.trim_log(too_old, engine.dedup_stage.next_offset)
        if day in _SAMPLED:
            yield sum(path.stat().st_size for path in folder.iterdir()) / 1e6
    database.close()


def _store(engine: Engine, database: Database, events: list[Keyed], now: float) -> None:
    values = enumerate(pack_lines(line for _, line in events), engine.dedup_stage.next_offset)
    records = [Record(offset, value, now) for offset, value in values]
    database.append(records)
    engine.process(records, now)
    engine.judge(now)
    database.save(engine.checkpoint())
