"""Sharing the event loop between the judging of projects, their questions, and all else.

Each project that has work has one task, which reviews it and answers its questions. The tasks take
turns, a slice each, and the event loop runs between two slices.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from whyred.events.errors import NotFoundError, UnavailableError
from whyred.metrics.windows import expose_windows
from whyred.queries import answer
from whyred.settings.alerting import Alerting
from whyred.slices import Task
from whyred.stages.judge import JudgeStage
from whyred.stages.project import Project

_TICK_SECONDS = 0.25
# A slice lasts as long as the event loop's last turn did, so that busy intake cannot starve it.
_SHORTEST_SLICE, _LONGEST_SLICE = 0.005, 0.05
# A question waits this long for the judge, and is then answered from what has been judged.
_CATCH_UP_SECONDS = 4.0
# A restart and a day's expiry leave no state to answer from until they are done.
_BUSY_SECONDS = 8.0
_SURVEY_SECONDS = 0.1
# A review costs less for each result if it has more of them, so a long one is followed by a rest.
_REST_FACTOR, _LONGEST_REST = 3, 1.0


@dataclass(eq=False)
class _Waiting:
    """A question. `work` is given how far the judge is behind what was `accepted` before it."""

    work: Callable[[float], Any]
    accepted: int
    asked: float
    answered: "asyncio.Future[Any]"
    started: bool = False


@dataclass(eq=False)
class _ProjectWork:
    stage: JudgeStage
    project: Project
    task: Task = field(init=False)
    review_due: bool = False
    questions: list[_Waiting] = field(default_factory=list)
    interrupt_at: float = 0.0


class Scheduler:
    """`stages` returns the judge stages that the process holds now."""

    def __init__(self, stages: Callable[[], list[JudgeStage]], clock: Callable[[], float]) -> None:
        self._stages, self._clock = stages, clock
        self._working: dict[Project, _ProjectWork] = {}
        self._turns: deque[_ProjectWork] = deque()
        self._rests: WeakKeyDictionary[Project, float] = WeakKeyDictionary()  # until when
        self._surveys: WeakKeyDictionary[Project, asyncio.Future[None]] = WeakKeyDictionary()
        self._woken = asyncio.Event()

    async def run(self) -> None:
        """Judge until cancelled. Raises what a review raises, such as StoredFormatError."""
        next_tick = left = monotonic()
        try:
            while True:
                if monotonic() >= next_tick:
                    next_tick = monotonic() + _TICK_SECONDS
                    self._begin_reviews()
                if self._turns:
                    self._run_slice(min(max(monotonic() - left, _SHORTEST_SLICE), _LONGEST_SLICE))
                    left = monotonic()
                    await asyncio.sleep(0)
                else:
                    self._woken.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(next_tick - monotonic()):
                            await self._woken.wait()
                    left = monotonic()
        finally:
            for work in list(self._turns):
                self._abandon(work)

    def find(self, name: str) -> tuple[JudgeStage, Project]:
        for stage in self._stages():
            if name in stage.projects:
                return stage, stage.projects[name]
        raise NotFoundError(f"the project {name!r} has sent nothing")

    async def ask(self, name: str, question: str, parameters: Mapping[str, str]) -> bytes:
        """Return the answer as JSON, once all that has been counted is judged, or soon after."""
        self.find(name)[0].follow_control(self._clock())
        stage, project = self.find(name)
        if stage.awaits_purge(name):
            raise UnavailableError(f"a purge of {name!r} is being carried out: ask again")

        def work(behind: float) -> bytes:
            return msgspec.json.encode(answer(project, question, parameters, behind))

        accepted = project.backlog.accepted
        if accepted > project.backlog.judged and self._is_resting(project):
            await asyncio.sleep(self._rests[project] - monotonic())
        waiting = self._submit(stage, project, work, accepted)
        try:
            await asyncio.wait([waiting.answered], timeout=_BUSY_SECONDS)
            if not (waiting.started or waiting.answered.done()):
                raise UnavailableError(f"the judge of {name!r} is busy: ask again")
            body: bytes = await waiting.answered
            return body
        finally:
            waiting.answered.cancel()

    async def catch_up(self) -> None:
        """Wait a while for all that is counted to be judged. The next start judges the rest."""
        waits = [
            self._submit(stage, project, float, project.backlog.accepted).answered
            for stage in self._stages()
            for project in stage.projects.values()
        ]
        if waits:
            await asyncio.wait(waits, timeout=_CATCH_UP_SECONDS)

    async def window_metrics(self, alerting: Alerting) -> bytes:
        """The hosts' expected failures come from the judge. A busy one gives its last figures."""
        begun = {
            project: self._submit(stage, project, partial(_survey, project), 0).answered
            for stage in self._stages()
            for project in stage.projects.values()
            if project not in self._surveys or self._surveys[project].done()
        }
        self._surveys.update(begun)
        if begun:
            await asyncio.wait(begun.values(), timeout=_SURVEY_SECONDS)
        return expose_windows(self._stages(), alerting, survey=False)

    def _submit(
        self, stage: JudgeStage, project: Project, work: Callable[[float], Any], accepted: int
    ) -> _Waiting:
        waiting = _Waiting(work, accepted, monotonic(), asyncio.get_running_loop().create_future())
        # Nobody may be left to hear of an error.
        waiting.answered.add_done_callback(lambda each: each.cancelled() or each.exception())
        self._work_of(stage, project).questions.append(waiting)
        self._woken.set()
        return waiting

    def _work_of(self, stage: JudgeStage, project: Project) -> _ProjectWork:
        if project not in self._working:
            work = self._working[project] = _ProjectWork(stage, project)
            work.task = Task(partial(self._serve, work), partial(self._interrupt, work))
            self._turns.append(work)
        return self._working[project]

    def _begin_reviews(self) -> None:
        for stage in self._stages():
            stage.advance(self._clock())
            for project in stage.projects.values():
                if not self._is_resting(project):
                    self._work_of(stage, project).review_due = True

    def _is_resting(self, project: Project) -> bool:
        return monotonic() < self._rests.get(project, 0.0) and not project.backlog.is_full

    def _run_slice(self, seconds: float) -> None:
        stages, end = self._stages(), monotonic() + seconds
        while self._turns and (remaining := end - monotonic()) > 0:
            work = self._turns[0]
            if work.stage in stages and work.stage.projects.get(work.project.name) is work.project:
                work.task.run_for(remaining)
                if not work.task.dead:
                    self._turns.rotate(-1)
                    continue
            self._abandon(work)

    def _abandon(self, work: _ProjectWork) -> None:
        self._turns.remove(work)
        del self._working[work.project]
        work.task.cancel()
        del work.task
        for waiting in work.questions:
            if not waiting.answered.done():
                reason = f"this process no longer holds the project {work.project.name!r}"
                waiting.answered.set_exception(UnavailableError(reason))

    def _serve(self, work: _ProjectWork) -> None:
        backlog = work.project.backlog
        while work.review_due or work.questions:
            if work.review_due or any(each.accepted > backlog.judged for each in work.questions):
                before = work.task.seconds
                work.stage.review(work.project)
                rest = min(_REST_FACTOR * (work.task.seconds - before), _LONGEST_REST)
                work.review_due, self._rests[work.project] = False, monotonic() + rest
            self._answer(work)

    def _interrupt(self, work: _ProjectWork) -> None:
        """Answer in the middle of a review, which keeps at least half of the project's time."""
        if work.questions and (started := monotonic()) >= work.interrupt_at:
            self._answer(work)
            work.interrupt_at = 2 * monotonic() - started

    def _answer(self, work: _ProjectWork) -> None:
        backlog = work.project.backlog
        for waiting in list(work.questions):
            waited, is_judged = monotonic() - waiting.asked, waiting.accepted <= backlog.judged
            if not is_judged and waited < _CATCH_UP_SECONDS:
                continue
            if not waiting.answered.done():
                waiting.started = True
                _settle(waiting, 0.0 if is_judged else max(waited, backlog.lag(self._clock())))
            work.questions.remove(waiting)


def _survey(project: Project, _behind: float) -> None:
    if project.backlog.judged:  # until its first review, it has no judge
        project.judge.survey(project.clock)


def _settle(waiting: _Waiting, behind: float) -> None:
    """The caller may have gone while the work was paused."""
    try:
        result = waiting.work(behind)
    except Exception as error:
        if not waiting.answered.done():
            waiting.answered.set_exception(error)
    else:
        if not waiting.answered.done():
            waiting.answered.set_result(result)
