"""A fleet that tests each commit once on every platform, with one worker on each card."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import NamedTuple

from whyred.demo.model import Attempt, Fault, Machine, Revision, SimulatedTest
from whyred.events.model import Event, Measurement, Result, RunEnd
from whyred.events.times import MINUTE

_MAINLINE, _GATE = "main", "gate"
_DURATION_NOISE = 0.06
_ERROR_NOISE = 0.02
_RERUN_AFTER = (2 * MINUTE, 25 * MINUTE)


class _AskedRun(NamedTuple):
    """A run that is asked for at `time`."""

    time: float
    platform: str
    commit: Revision
    job_attempt: int = 1


@dataclass
class Fleet:
    """`origin` is the real time of the simulation's zero. Failed assertions get `retries`.

    `reruns` is the share of red runs that someone starts a second time.
    """

    project: str
    machines: Sequence[Machine]
    tests: Sequence[SimulatedTest]
    faults: Sequence[Fault]
    rng: Random
    origin: float
    shuffled: bool = True
    retries: int = 1
    job: str = _GATE
    reruns: float = 0

    def __post_init__(self) -> None:
        self._free_at = dict.fromkeys(self.machines, -self.origin)

    def play(self, commits: Iterable[Revision]) -> Iterator[Event]:
        """Every event in time order, for commits that come in time order."""
        waiting: list[tuple[float, int, Event]] = []
        again: list[_AskedRun] = []
        serial = count()
        for request in self._requests(commits, again):
            while waiting and waiting[0][0] < self.origin + request.time:
                yield heapq.heappop(waiting)[-1]
            attempts = self._run(request, self._pick(request.platform, request.time))
            for event in self._events(attempts):
                heapq.heappush(waiting, (event.time, next(serial), event))
            if self._is_run_again(request, attempts):
                noticed = self._free_at[attempts[0].machine] + self.rng.uniform(*_RERUN_AFTER)
                heapq.heappush(again, request._replace(time=noticed, job_attempt=2))
        yield from (event for _, _, event in sorted(waiting))

    def _requests(self, commits: Iterable[Revision], again: list[_AskedRun]) -> Iterator[_AskedRun]:
        """Yield each commit's runs, and those of the heap `again` as their time comes."""
        platforms = sorted({machine.platform for machine in self.machines})
        for commit in commits:
            while again and again[0].time <= commit.time:
                yield heapq.heappop(again)
            yield from (_AskedRun(commit.time, platform, commit) for platform in platforms)
        while again:
            yield heapq.heappop(again)

    def _is_run_again(self, request: _AskedRun, attempts: list[Attempt]) -> bool:
        if not self.reruns or request.job_attempt > 1:
            return False
        last_tries = {attempt.test: attempt for attempt in attempts}.values()
        is_red = any(attempt.outcome != "pass" or attempt.ending for attempt in last_tries)
        return is_red and self.rng.random() < self.reruns

    def _pick(self, platform: str, time: float) -> Machine:
        """One of the two machines that have been free for longest."""
        pool = [machine for machine in self.machines if machine.platform == platform]
        first, *others = sorted(pool, key=self._free_at.__getitem__)
        idle = [machine for machine in others[:1] if self._free_at[machine] <= time]
        return self.rng.choice([first, *idle])

    def _run(self, request: _AskedRun, machine: Machine) -> list[Attempt]:
        tests = self.rng.sample(self.tests, len(self.tests)) if self.shuffled else self.tests
        start = max(request.time, self._free_at[machine])
        attempts: list[Attempt] = []
        for card in range(machine.cards):
            own = tests[card :: machine.cards]
            attempts += self._work_through(own, machine, card, request, start)
        stop = min((self._end_of(each) for each in attempts if each.ending), default=math.inf)
        attempts = [attempt for attempt in attempts if self._end_of(attempt) <= stop]
        self._free_at[machine] = max(map(self._end_of, attempts)) - self.origin
        return attempts

    def _events(self, attempts: list[Attempt]) -> Sequence[Event]:
        results = [self._result(each) for each in attempts if each.ending != "lost"]
        if len(results) < len(attempts):
            return results
        end = RunEnd(
            project=self.project,
            run=results[0].run,
            host=results[0].host,
            time=max(result.time for result in results),
            status="died" if any(attempt.ending for attempt in attempts) else "finished",
            results=len(results),
        )
        return [*results, end]

    def _work_through(
        self,
        tests: Sequence[SimulatedTest],
        machine: Machine,
        card: int,
        request: _AskedRun,
        time: float,
    ) -> list[Attempt]:
        done: list[Attempt] = []
        for test in tests:
            for number in range(1, self.retries + 2):
                attempt = Attempt(
                    test=test,
                    machine=machine,
                    card=card,
                    commit=request.commit,
                    job_attempt=request.job_attempt,
                    start=time,
                    number=number,
                    earlier=done,
                    rng=self.rng,
                    duration=self._vary(test.seconds * machine.pace, _DURATION_NOISE),
                    measurements=[
                        Measurement(name, self._vary(error, _ERROR_NOISE), limit, dtype)
                        for name, dtype, error, limit in test.checks
                    ],
                )
                for fault in self.faults:
                    fault(attempt)
                done.append(attempt)
                time += attempt.duration
                if attempt.outcome != "fail":
                    break
        return done

    def _vary(self, value: float, noise: float) -> float:
        return value * self.rng.lognormvariate(0, noise)

    def _end_of(self, attempt: Attempt) -> float:
        return round(self.origin + attempt.start + attempt.duration, 3)

    def _result(self, attempt: Attempt) -> Result:
        commit, machine = attempt.commit, attempt.machine
        # Taken from the time, so that a later simulation into the same server repeats no run.
        build = str(int(self.origin + commit.time) % 10**7)
        run = f"{build}-{machine.platform if self.job == _GATE else self.job}"
        return Result(
            project=self.project,
            run=f"{run}-{attempt.job_attempt}" if attempt.job_attempt > 1 else run,
            suite=attempt.test.suite,
            test=attempt.test.name,
            host=machine.name,
            outcome=attempt.outcome,
            time=self._end_of(attempt),
            attempt=attempt.number,
            duration=round(attempt.duration, 3),
            message="\n\n".join(filter(None, (attempt.message, attempt.traceback))),
            devices=() if attempt.ending else (str(attempt.card),),
            worker="" if attempt.ending else f"gw{attempt.card}",
            platform=machine.platform,
            job=f"{self.job}-{machine.platform}",
            job_attempt=str(attempt.job_attempt) if self.reruns else "",
            build=build,
            url=f"https://ci.example.org/{self.project}/builds/{build}/{machine.platform}",
            branch=f"pr-{commit.change}" if commit.change else _MAINLINE,
            commit=commit.sha,
            change=commit.change,
            target=_MAINLINE if commit.change else "",
            base=commit.base.sha if commit.base else "",
            measurements=tuple(attempt.measurements) if attempt.outcome == "pass" else (),
        )
