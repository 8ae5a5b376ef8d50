"""A fleet that tests each commit once on every platform, with one worker on each card."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from random import Random

from whyred.demo.model import Attempt, Fault, Machine, Revision, SimulatedTest
from whyred.events.model import Event, Measurement, Result, RunEnd

_MAINLINE, _GATE = "main", "gate"
_DURATION_NOISE = 0.06
_ERROR_NOISE = 0.02


@dataclass
class Fleet:
    """`origin` is the real time of the simulation's zero. Failed assertions get `retries`."""

    project: str
    machines: Sequence[Machine]
    tests: Sequence[SimulatedTest]
    faults: Sequence[Fault]
    rng: Random
    origin: float
    shuffled: bool = True
    retries: int = 1
    job: str = _GATE

    def __post_init__(self) -> None:
        self._free_at = dict.fromkeys(self.machines, -self.origin)

    def play(self, commits: Iterable[Revision]) -> Iterator[Event]:
        """Every event in time order, for commits that come in time order."""
        waiting: list[tuple[float, int, Event]] = []
        serial = count()
        platforms = sorted({machine.platform for machine in self.machines})
        for commit in commits:
            while waiting and waiting[0][0] < self.origin + commit.time:
                yield heapq.heappop(waiting)[-1]
            for platform in platforms:
                for event in self._run(commit, self._pick(platform, commit.time)):
                    heapq.heappush(waiting, (event.time, next(serial), event))
        yield from (event for _, _, event in sorted(waiting))

    def _pick(self, platform: str, time: float) -> Machine:
        """One of the two machines that have been free for longest."""
        pool = [machine for machine in self.machines if machine.platform == platform]
        first, *others = sorted(pool, key=self._free_at.__getitem__)
        idle = [machine for machine in others[:1] if self._free_at[machine] <= time]
        return self.rng.choice([first, *idle])

    def _run(self, commit: Revision, machine: Machine) -> list[Event]:
        tests = self.rng.sample(self.tests, len(self.tests)) if self.shuffled else self.tests
        start = max(commit.time, self._free_at[machine])
        results: list[Result] = []
        for card in range(machine.cards):
            attempts = self._work_through(
                tests[card :: machine.cards], machine, card, commit, start
            )
            results += map(self._result, attempts)
        finish = max(result.time for result in results)
        self._free_at[machine] = finish - self.origin
        end = RunEnd(
            project=self.project,
            run=results[0].run,
            host=machine.name,
            time=finish,
            status="finished",
            results=len(results),
        )
        return [*results, end]

    def _work_through(
        self,
        tests: Sequence[SimulatedTest],
        machine: Machine,
        card: int,
        commit: Revision,
        time: float,
    ) -> list[Attempt]:
        done: list[Attempt] = []
        for test in tests:
            for number in range(1, self.retries + 2):
                attempt = Attempt(
                    test=test,
                    machine=machine,
                    card=card,
                    commit=commit,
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

    def _result(self, attempt: Attempt) -> Result:
        commit, machine = attempt.commit, attempt.machine
        # Taken from the time, so that a later simulation into the same server repeats no run.
        build = str(int(self.origin + commit.time) % 10**7)
        return Result(
            project=self.project,
            run=f"{build}-{machine.platform if self.job == _GATE else self.job}",
            suite=attempt.test.suite,
            test=attempt.test.name,
            host=machine.name,
            outcome=attempt.outcome,
            time=round(self.origin + attempt.start + attempt.duration, 3),
            attempt=attempt.number,
            duration=round(attempt.duration, 3),
            message=attempt.message,
            devices=(str(attempt.card),),
            worker=f"gw{attempt.card}",
            platform=machine.platform,
            job=f"{self.job}-{machine.platform}",
            build=build,
            url=f"https://ci.example.org/{self.project}/builds/{build}/{machine.platform}",
            branch=f"pr-{commit.change}" if commit.change else _MAINLINE,
            commit=commit.sha,
            change=commit.change,
            target=_MAINLINE if commit.change else "",
            base=commit.base.sha if commit.base else "",
            measurements=tuple(attempt.measurements) if attempt.outcome == "pass" else (),
        )
