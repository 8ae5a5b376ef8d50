"""Choosing which pull requests to look at in a round, so that a quiet one costs next to nothing."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress

from whyred.actions.actor import ActionError, Plan, Verdicts, ask
from whyred.actions.catch_up import CatchUp
from whyred.actions.forges.forge import Forge, PullRequest
from whyred.actions.pulls.followed import FollowedPull
from whyred.actions.pulls.report import PullReport, report_on, report_without_results
from whyred.events.errors import NotFoundError
from whyred.events.finding import Json
from whyred.events.times import MINUTE, span_seconds
from whyred.printing.wording import counted
from whyred.settings import Settings

_LIST_EVERY = _RETRY_AFTER = MINUTE
_COMPARE_EVERY = 10 * MINUTE
_MOST_IN_A_ROUND = 25
# Time and others' results also move a verdict, so a few are asked about in turn.
_IN_TURN = 5
_NEW_RESULTS, _MAY_HAVE_CHANGED, _NEVER_SEEN, _UNCHANGED = range(4)
# They are sent in an address, which has a limit.
_NAMES_IN_A_QUESTION = 400
_NUMBER = re.compile(r"[1-9][0-9]{0,9}")


class PullActor:
    def __init__(
        self,
        forge: Forge,
        settings: Settings,
        verdicts: Verdicts,
        clock: Callable[[], float] = time.time,
    ) -> None:
        kinds = (kind for kind in ("comments", "statuses") if getattr(forge.settings, kind))
        self.name = f"{' and '.join(kinds)} in {forge.settings.repository}"
        self.project, self.is_dry_run = forge.settings.project, forge.settings.dry_run
        self._forge, self._verdicts, self._clock = forge, verdicts, clock
        self._server, self._catch_up = settings.alerting.url, CatchUp(forge.settings)
        self._longest_pause = MINUTE + 2 * span_seconds(settings.actions.interval)
        self._followed: dict[int, FollowedPull] = {}
        self._changes: dict[int, Json] = {}
        self._listed = self._planned = -math.inf

    async def plan(self) -> Plan:
        now = self._clock()
        if now > self._planned + self._longest_pause:
            self._followed = {}  # another server may have acted since
            self._listed = -math.inf
        self._planned = now
        if not self.is_dry_run:
            for each in self._followed.values():
                each.drop_steps()
        was_listed = await self._list_if_due(now)
        envelope, changes = await self._ask_for_changes()
        is_purged = (
            not envelope.get("clock") and self._verdicts.control.purges_of(self.project).whole
        )
        if (reason := self._catch_up.reason_to_wait(envelope, now)) and not is_purged:
            return Plan(held_back=[reason])
        if not was_listed:
            await self._find_new_pushes(changes)
        before, self._changes = self._changes, changes
        held_back = await self._look(now, before, is_behind=bool(envelope.get("judge_behind")))
        self._planned = self._clock()
        return Plan([step for each in self._followed.values() for step in each.steps], held_back)

    async def close(self) -> None:
        await self._forge.api.close()

    async def _list_if_due(self, now: float) -> bool:
        if now < self._listed + _LIST_EVERY and not any(e.is_gone for e in self._followed.values()):
            return False
        self._followed = {each.number: self._entry(each) for each in await self._forge.open_pulls()}
        self._listed = now
        return True

    def _entry(self, pull: PullRequest) -> FollowedPull:
        known = self._followed.get(pull.number)
        is_same = known and known.pull == pull and not known.is_gone
        return known if known and is_same else FollowedPull(self._forge, pull)

    async def _ask_for_changes(self) -> tuple[Json, dict[int, Json]]:
        names, answer, changes = list(map(str, self._followed)), Json(), dict[int, Json]()
        with suppress(NotFoundError):
            for start in range(0, len(names) or 1, _NAMES_IN_A_QUESTION):
                include = "\n".join(names[start : start + _NAMES_IN_A_QUESTION])
                answer = await ask(self._verdicts, self.project, "changes", include=include)
                changes |= {
                    int(each["change"]): each
                    for each in answer["changes"]
                    if _NUMBER.fullmatch(each["change"])
                }
            return answer, changes
        return {}, {}

    async def _find_new_pushes(self, changes: dict[int, Json]) -> None:
        """Results for another commit mean a new push or request. It need not wait for the list."""
        known = self._changes
        pushed = [n for n in changes if changes[n]["heads"] != known.get(n, {}).get("heads")]
        if len(pushed) > _MOST_IN_A_ROUND:
            self._listed = -math.inf
        for number in pushed[:_MOST_IN_A_ROUND]:
            try:
                pull = await self._forge.open_pull(number)
            except ActionError as error:
                if error.retry_after:
                    raise
                continue  # the list will have it
            if pull:
                self._followed[number] = self._entry(pull)
            else:
                self._followed.pop(number, None)

    async def _look(self, now: float, before: dict[int, Json], *, is_behind: bool) -> list[str]:
        """Look at those that most need it. Returns what is held back."""
        inputs = self._other_inputs(now)
        ranks = {each: self._rank(each, before, inputs) for each in self._followed.values()}
        ready = [
            each
            for each, rank in ranks.items()
            if not each.trouble or rank == _NEW_RESULTS or now >= each.asked + _RETRY_AFTER
        ]
        ready.sort(key=lambda each: (ranks[each], each.asked))
        due = sum(ranks[each] != _UNCHANGED for each in ready)
        # Each question waits some seconds for a judge that is behind.
        chosen = ready[: _IN_TURN if is_behind else min(due + _IN_TURN, _MOST_IN_A_ROUND)]
        oldest = min(chosen, key=lambda each: each.compared, default=None)
        if oldest and now >= oldest.compared + _COMPARE_EVERY:
            oldest.compare_again()
        for each in chosen:
            await self._look_at(each, now, inputs)
        for each in ready[len(chosen) : due]:
            each.drop_steps()
        held_back = [
            f"Pull request {number} is tried again in a minute: {each.trouble}"
            for number, each in self._followed.items()
            if each.trouble
        ]
        if due > len(chosen):
            held_back.append(
                f"{counted(due - len(chosen), 'pull request')} will be looked at later."
            )
        return held_back

    def _other_inputs(self, now: float) -> int:
        """Return a number that changes with the overrules, the purges and the open findings."""
        control, findings = self._verdicts.control, self._verdicts.findings(self.project)
        overrules = control.overrules(self.project, now)
        rules = (rule.id for each in overrules.quarantine.values() for rule in each)
        others = (each.id for each in (*overrules.corrections, *overrules.resets))
        still_open = (each.id for each in findings if each.closed is None)
        return hash(frozenset((*rules, *others, *still_open)) | control.purges_of(self.project).ids)

    def _rank(self, followed: FollowedPull, before: dict[int, Json], inputs: int) -> int:
        change = self._changes.get(followed.pull.number, {})
        if followed.own_inputs is None:
            is_new = before and change != before.get(followed.pull.number, {})
            return _NEW_RESULTS if is_new else _NEVER_SEEN
        if followed.own_inputs != change:
            return _NEW_RESULTS
        is_affected = change.get("failed") or followed.other_inputs is None
        if followed.is_unfinished or (is_affected and followed.other_inputs != inputs):
            return _MAY_HAVE_CHANGED
        return _UNCHANGED

    async def _look_at(self, followed: FollowedPull, now: float, inputs: int) -> None:
        change = self._changes.get(followed.pull.number, {})
        report = await self._report_on(followed.pull, change)
        is_provisional = report.has_results and not report.comment
        followed.own_inputs, followed.other_inputs = change, None if is_provisional else inputs
        followed.asked, followed.trouble = now, ""
        try:
            await followed.follow(report, now)
        except ActionError as error:
            if error.retry_after:
                raise
            followed.trouble = str(error)

    async def _report_on(self, pull: PullRequest, change: Json) -> PullReport:
        if pull.head in change.get("heads", ()):
            named = {"change": str(pull.number), "commit": pull.head, "limit": "1"}
            with suppress(NotFoundError):
                answer = await ask(self._verdicts, self.project, "change", **named)
                return report_on(answer, pull.head, self._server)
        after_purge = self.project in self._verdicts.control.purges
        return report_without_results(self.project, pull.head, after_purge=after_purge)
