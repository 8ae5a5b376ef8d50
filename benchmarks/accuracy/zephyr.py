"""The measures on Zephyr's boards: as they are, with made-up hosts, and with planted faults."""

import lzma
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from sys import intern
from typing import NamedTuple

import msgspec

from whyred.events.finding import Finding
from whyred.events.model import Result
from whyred.events.outcomes import FAILURES, Outcome
from whyred.settings import Settings
from whyred.stages.replay import replay

HOSTS = 4
PLANTS = ("2% of tests", "10% of tests", "50% of tests", "the same three tests", "a broken test")
_SHARES = dict(zip(PLANTS, (0.02, 0.1, 0.5), strict=False))
# Runs of a board before a fault, and runs that it hits.
_CALM_RUNS, _SICK_RUNS = 4, 6


class Row(NamedTuple):
    suite: str
    test: str
    outcome: Outcome
    time: float
    duration: float | None
    message: str


@dataclass
class BoardRun:
    name: str
    board: str
    commit: str
    rows: list[Row] = field(default_factory=list)


@dataclass
class Plant:
    """It hits the first of its board's made-up hosts, or every host if a test is broken."""

    kind: str
    board: str
    tests: set[str]
    runs: set[str] = field(default_factory=set)

    def is_found(self, findings: list[Finding]) -> bool:
        if self.kind == PLANTS[-1]:
            return any(
                f.kind == "test_broken" and f.subject["test"] in self.tests for f in findings
            )
        return f"{self.board}-0" in blamed_hosts(findings)


def read_runs(path: Path) -> list[BoardRun]:
    runs: dict[str, BoardRun] = {}
    decoder = msgspec.json.Decoder(Result)
    with lzma.open(path) as lines:
        for each in map(decoder.decode, lines):
            run = runs.setdefault(each.run, BoardRun(each.run, each.platform, each.commit))
            suite, test, message = map(intern, (each.suite, each.test, each.message))
            run.rows.append(Row(suite, test, each.outcome, each.time, each.duration, message))
    return sorted(runs.values(), key=lambda run: run.rows[0].time)


def blamed_hosts(findings: list[Finding]) -> list[str]:
    return [finding.subject["host"] for finding in findings if "host" in finding.subject]


def as_it_is(runs: list[BoardRun]) -> Iterator[str]:
    results = (_result(run, row, run.board) for run in runs for row in run.rows)
    replayed = replay(results, Settings())
    (failures,) = replayed.failures.values()
    for moment in ("hindsight", "at_run_end"):
        causes = Counter(getattr(judged, moment).cause for judged in failures)
        shares = (f"{cause} {n / len(failures):.1%}" for cause, n in causes.most_common())
        yield f"{moment}: of {len(failures):,} failures, {', '.join(shares)}"
    kinds = Counter(finding.kind for finding in replayed.findings)
    groups = Counter(kind for kind, _ in {(each.kind, each.group) for each in replayed.findings})
    yield ", ".join(f"{kind} {n} in {groups[kind]} groups" for kind, n in kinds.most_common())


def placebo(runs: list[BoardRun], seeds: range) -> Iterator[str]:
    """Hosts are dealt at random, so any finding about one is false."""
    for what, sharded, draws in (("shards", True, seeds), ("whole runs", False, seeds[:2])):
        replays = (replay(dealt(runs, Random(seed), sharded, []), Settings()) for seed in draws)
        blamed = [len(blamed_hosts(each.findings)) for each in replays]
        yield f"hosts dealt {what}: host findings by draw {blamed}"


def planted(runs: list[BoardRun], seeds: range) -> Iterator[str]:
    """Each board gets one fault. Those that hit too few runs are left out."""
    found, total, false = Counter[str](), Counter[str](), 0
    for seed in seeds:
        rng = Random(seed)
        plants = _draw_plants(runs, rng, seed)
        findings = replay(dealt(runs, rng, seed % 2 == 0, plants), Settings()).findings
        for plant in plants:
            total[plant.kind] += len(plant.runs) >= _SICK_RUNS - 1
            found[plant.kind] += len(plant.runs) >= _SICK_RUNS - 1 and plant.is_found(findings)
        sick = {f"{plant.board}-0" for plant in plants if plant.kind != PLANTS[-1]}
        false += sum(host not in sick for host in blamed_hosts(findings))
    yield from (f"planted, {kind}: {found[kind]} of {total[kind]} found" for kind in PLANTS)
    yield f"planted: {false} findings about other hosts"


def _draw_plants(runs: list[BoardRun], rng: Random, turn: int) -> list[Plant]:
    by_board: dict[str, list[BoardRun]] = defaultdict(list)
    for run in runs:
        by_board[run.board].append(run)
    plants: list[Plant] = []
    for board, own in by_board.items():
        if len(own) >= _CALM_RUNS + _SICK_RUNS:
            passed = ({row.test for row in run.rows if row.outcome not in FAILURES} for run in own)
            steady = Counter(test for tests in passed for test in tests)
            often = sorted(test for test, times in steady.items() if times >= 0.8 * len(own))
            kind = PLANTS[(len(plants) + turn) % len(PLANTS)]
            plants.append(
                Plant(kind, board, set(rng.sample(often, 1 if kind == PLANTS[-1] else 3)))
            )
    return plants


def dealt(
    runs: list[BoardRun], rng: Random, sharded: bool, plants: list[Plant]
) -> Iterator[Result]:
    by_board, seen = {plant.board: plant for plant in plants}, Counter[str]()
    # A planted failure reads like the real ones, so that its wording gives nothing away.
    wording = [row.message for run in runs for row in run.rows[::50] if row.message]
    for run in runs:
        suites = sorted({row.suite for row in run.rows})
        rng.shuffle(suites)
        whole = rng.randrange(HOSTS)
        hosts = {suite: place % HOSTS if sharded else whole for place, suite in enumerate(suites)}
        plant, message = by_board.get(run.board), Random(run.board).choice(wording)
        seen[run.board] += 1
        is_due = plant and seen[run.board] > _CALM_RUNS and len(plant.runs) < _SICK_RUNS
        for row in run.rows:
            host = hosts[row.suite]
            result = _result(run, row, f"{run.board}-{host}")
            if plant and is_due and _strikes(plant, row, host, rng):
                plant.runs.add(run.name)
                result.outcome, result.message = "error", message
            if sharded:
                result.run = f"{run.name}/{host}"
            yield result


def _strikes(plant: Plant, row: Row, host: int, rng: Random) -> bool:
    if plant.kind in _SHARES:
        return host == 0 and rng.random() < _SHARES[plant.kind]
    return row.test in plant.tests and (host == 0 or plant.kind == PLANTS[-1])


def _result(run: BoardRun, row: Row, host: str) -> Result:
    place = {"run": run.name, "host": host, "platform": run.board, "commit": run.commit}
    return Result(project="zephyr", branch="main", **place, **row._asdict())  # type: ignore[arg-type]
