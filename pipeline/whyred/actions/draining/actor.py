"""Deciding which machines to drain, and which to release."""

import math
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from whyred.actions.actor import ActionStep, Plan, Verdicts, ask
from whyred.actions.draining.share import FleetShare
from whyred.actions.draining.steps import DrainSteps, FleetLocks
from whyred.actions.draining.way import DrainWay, reason_of
from whyred.control.records import Drain, HostReset
from whyred.events.errors import NotFoundError, UnavailableError
from whyred.events.times import MINUTE, parse_time, span_seconds
from whyred.queries import Envelope
from whyred.queries.capacity import PoolMember
from whyred.queries.drain import DrainList, MachineFault
from whyred.queries.question import quoted
from whyred.settings.drains import Draining
from whyred.settings.history import aliased

# A project whose clock is within this of ours is live. One that gains this much is catching up.
_CLOCK_SLACK = 5 * MINUTE
_NO_LIST = DrainList(0.0, {}, [], [], [], [])


class DrainActor:
    """Only a reset ends a drain. What the list lacks never does, as it may be under a rebuild."""

    def __init__(
        self, settings: Draining, way: DrainWay, verdicts: Verdicts, locks: FleetLocks
    ) -> None:
        self.name = f"draining ({settings.fleet})"
        self.project, self.is_dry_run = settings.project, settings.dry_run
        self._settings, self._way, self._verdicts = settings, way, verdicts
        self._max_age = span_seconds(settings.max_age)
        self._steps = DrainSteps(way, verdicts, locks)
        self._lag = math.inf

    async def plan(self) -> Plan:
        plan = Plan()
        listed, wait = await self._ask(plan)
        faults = [*listed.hosts, *listed.cards, *listed.held_back]
        found = {each.id: each for each in (self._record_of(fault, listed) for fault in faults)}
        wanted: list[tuple[Drain, bool]] = []
        for record in self._verdicts.control.drains(self.project):
            if record.fleet != self._settings.fleet:
                continue
            latest = found.get(record.id)
            if record.is_holding:
                found.pop(record.id, None)
                await self._plan_holding(plan, record, latest, listed)
            elif record.stage == "left":
                self._plan_left(plan, record, listed)
            elif self._is_undone(record) and not self._reset_of(record, listed):
                again = replace(record, stage="draining", reset=0.0, reset_by="")
                wanted.append((found.pop(record.id, again), True))
            elif not self._plan_released(plan, record, latest):
                found.pop(record.id, None)
        wanted += ((record, False) for record in found.values())
        await self._plan_drains(plan, wanted, listed, wait)
        return plan

    async def close(self) -> None:
        await self._way.close()

    async def _ask(self, plan: Plan) -> tuple[DrainList, str]:
        """Return the list, and why no new drain may rest on it now, if so."""
        try:
            answer = await ask(self._verdicts, self.project, "drain", details="true")
        except NotFoundError:
            return _NO_LIST, "the project has no results"
        except UnavailableError as error:
            plan.held_back.append(f"Any new drain: {error}.")
            return _NO_LIST, "the project does not answer"
        envelope, listed = msgspec.convert(answer, Envelope), msgspec.convert(answer, DrainList)
        before = self._lag
        self._lag = time.time() - parse_time(envelope.clock) if envelope.clock else math.inf
        if envelope.judge_errors or envelope.judge_behind:
            return listed, "the judge is behind, or has an error"
        is_catching_up = self._lag > _CLOCK_SLACK and before - self._lag > _CLOCK_SLACK
        return listed, "older results are still arriving" if is_catching_up else ""

    async def _plan_holding(
        self, plan: Plan, record: Drain, latest: Drain | None, listed: DrainList
    ) -> None:
        reset = self._reset_of(record, listed)
        if reset and latest and latest.failed > reset[0]:
            kept = replace(record, failed=latest.failed)
            _add(plan, "Keep", kept, self._steps.store, "drained: it has failed since its reset")
        elif reset:
            ending = replace(record, stage="releasing", reset=reset[0], reset_by=reset[1])
            is_shared = bool(self._steps.other_holders(record))
            note = "once its other drains end" if is_shared else ""
            _add(plan, "Release", ending, self._steps.release, note)
        elif record.stage == "draining":
            _add(plan, "Drain", record, self._steps.finish)
        elif await self._way.was_overridden(record):
            note = "alone: someone lifted its drain or took it over"
            _add(plan, "Leave", record, self._steps.leave, note)

    def _plan_left(self, plan: Plan, record: Drain, listed: DrainList) -> None:
        if reset := self._reset_of(record, listed):
            ended = replace(record, stage="released", reset=reset[0], time=time.time())
            _add(plan, "Note the reset of", ended, self._steps.store)

    def _plan_released(self, plan: Plan, record: Drain, latest: Drain | None) -> bool:
        """Return whether the machine has failed again, and is free to be drained for that."""
        if record.stage == "releasing":
            _add(plan, "Release", record, self._steps.release)
            return False
        if latest and latest.failed > record.reset:
            return True
        # The record stays while the reset can be undone, or a rebuild could find the fault fresh.
        in_force = self._verdicts.control.overrules(self.project, now := time.time()).resets
        if now - record.time > self._max_age and record.reset_by not in {e.id for e in in_force}:
            _add(plan, "Forget the drain of", record, self._steps.forget)
        return False

    async def _plan_drains(
        self, plan: Plan, wanted: list[tuple[Drain, bool]], listed: DrainList, wait: str
    ) -> None:
        """Each record comes with whether it only puts back a drain whose reset was undone."""
        possible = []
        for record, is_undo in wanted:
            if obstacle := self._obstacle(record, is_undo=is_undo) or wait:
                plan.held_back.append(f"{_named(record)}: {obstacle}.")
            else:
                possible.append(record)
        if not possible:
            return
        nodes = await self._way.survey()
        members = dict(listed.members or {})
        for record in [*self._verdicts.control.drains(self.project), *possible]:
            members.setdefault(record.host, PoolMember(list(record.platforms), record.cards, False))

        def share_now() -> FleetShare:
            records = self._verdicts.control.drains()
            return FleetShare(listed.share, members, self._node_of, nodes, records)

        def begin(record: Drain) -> Awaitable[None]:
            return self._steps.begin(record, lambda: share_now().claim(record.node, record.card))

        share = share_now()
        for record in possible:
            is_ours = any(each.is_out for each in self._steps.on_same_node(record))
            if nodes is not None and record.node not in nodes:
                obstacle = f"there is no node {record.node}"
            elif nodes and nodes[record.node] and not is_ours:
                obstacle = "someone else has cordoned it"
            elif not share.claim(record.node, record.card):
                obstacle = f"more than {listed.share:.0%} of its platform would be out of service"
            else:
                _add(plan, "Drain", record, begin)
                continue
            plan.held_back.append(f"{_named(record)}: {obstacle}.")

    def _obstacle(self, record: Drain, *, is_undo: bool) -> str:
        if record.device and self._settings.sick_card == "ignore":
            return "`sick_card` is set to ignore cards"
        if refusal := self._way.refusal(record.node, record.card):
            return refusal
        known = self._steps.on_same_node(record)
        if any(each.stage == "left" and record.since <= each.time for each in known):
            return "someone else has decided about it, so it is left alone until it is reset"
        if not is_undo and time.time() - record.failed > self._max_age:
            return f"its last failure is older than {self._settings.max_age}"
        return ""

    def _reset_of(self, record: Drain, listed: DrainList) -> tuple[float, str] | None:
        """Return the time of the newest reset that ends it, and its id if it is an overrule."""
        return max(self._resets(record, listed), default=None)

    def _resets(self, record: Drain, listed: DrainList) -> Iterator[tuple[float, str]]:
        for stated in self._verdicts.control.overrules(self.project, time.time()).resets:
            if record.is_ended_by(stated.host, stated.device, stated.repaired):
                yield round(stated.repaired, 3), stated.id
        for event in listed.reset_events or ():
            if record.is_ended_by(event.host, event.device, moment := parse_time(event.time)):
                yield moment, ""

    def _is_undone(self, record: Drain) -> bool:
        return any(
            isinstance(each, HostReset) and each.id == record.reset_by and each.undone
            for each in self._verdicts.control.records(self.project)
        )

    def _node_of(self, host: str) -> str:
        return self._way.node_of(aliased(host, self._settings.aliases))

    def _record_of(self, fault: MachineFault, listed: DrainList) -> Drain:
        settings, device = self._settings, fault.device or ""
        identity = msgspec.json.encode([self.project, settings.fleet, fault.host, device])
        return Drain(
            id=f"drain-{blake2b(identity, digest_size=8).hexdigest()}",
            project=self.project,
            fleet=settings.fleet,
            host=fault.host,
            device=device,
            node=self._node_of(fault.host),
            card=device if settings.sick_card == "card" else "",
            platforms=tuple(fault.platforms),
            cards=(listed.members or {})[fault.host].cards,
            finding=fault.finding,
            summary=fault.summary,
            since=parse_time(fault.since),
            failed=parse_time(fault.last_failure),
        )


def _named(record: Drain) -> str:
    host = quoted(record.host)
    return f"Card {quoted(record.device)} of {host}" if record.device else f"Host {host}"


def _add(
    plan: Plan, verb: str, record: Drain, run: Callable[[Drain], Awaitable[None]], note: str = ""
) -> None:
    name = _named(record)
    whole = "with its whole host" if verb == "Drain" and record.device != record.card else ""
    summary = " ".join(filter(None, (verb, name[0].lower() + name[1:], note or whole)))
    text = reason_of(record) if verb == "Drain" else ""
    plan.steps.append(ActionStep(summary, partial(run, record), text))
