"""Deciding which tickets to file, update, close and reopen."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from whyred.actions.actor import ActionError, ActionStep, Plan, Verdicts, ask
from whyred.actions.catch_up import CatchUp
from whyred.actions.forges.forge import Forge, OwnerFinder
from whyred.actions.tickets.marker import MarkedTicket, TicketMarker, digest, key_of, read_marker
from whyred.actions.tickets.matching import (
    TestFindings,
    TicketMatch,
    by_test,
    match_tickets,
    with_tests,
)
from whyred.actions.tickets.overflow import OverflowTicket
from whyred.actions.tickets.owners import file_of, owners_of, read_codeowners
from whyred.actions.tickets.writer import TicketText, TicketWriter
from whyred.events.errors import NotFoundError
from whyred.events.finding import Json
from whyred.events.times import HOUR, parse_time, span_seconds
from whyred.printing.markdown import to_markdown
from whyred.printing.tickets import explain_overflow, explain_ticket, ticket_title
from whyred.settings import Settings

_KINDS = ("test_flaky", "test_broken")
# New evidence alone edits a ticket no more often than this.
_EDIT_EVERY = HOUR
_TESTS_FOR_OWNERS = 10
_HELD_BACK_LISTED = 20

Group = list[TestFindings]


class TicketActor:
    def __init__(
        self,
        forge: Forge,
        settings: Settings,
        verdicts: Verdicts,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.name = f"tickets in {forge.settings.repository}"
        self.project, self.is_dry_run = forge.settings.project, forge.settings.dry_run
        self._forge, self._verdicts, self._clock = forge, verdicts, clock
        self._server, self._lapse = settings.alerting.url, span_seconds(settings.judge.lapse)
        self._catch_up, self._writer = CatchUp(forge.settings), TicketWriter(forge, clock)
        self._overflow = OverflowTicket(self._writer, digest(self.project))
        # By a test's key: whether it is open, and since when we have seen it so.
        self._states: dict[str, tuple[bool, float]] = {}
        self._project_clock = 0.0
        # These are kept for as long as the list of tickets is.
        self._details: dict[str, Json] = {}
        self._codeowners: OwnerFinder | None = None

    async def plan(self) -> Plan:
        now, envelope = self._clock(), Json()
        with suppress(NotFoundError):
            envelope = await ask(self._verdicts, self.project, "runs", limit="1")
        reason = self._catch_up.reason_to_wait(envelope, now)
        if envelope.get("judge_behind") or envelope.get("judge_errors"):
            reason = "Nothing is written while the judge is behind or has an error."
        if reason:
            return Plan(held_back=[reason])
        if refusal := self._writer.refusal:
            raise ActionError(refusal)
        self._project_clock = parse_time(envelope["clock"])
        # Copies, since the judge revises its own while we wait for the forge.
        findings = self._verdicts.findings(self.project)
        tests = await asyncio.to_thread(by_test, [replace(f) for f in findings if f.kind in _KINDS])
        self._note_states(tests, now)
        if not self._writer.is_out_of_date:
            plan = await self._plan(tests, now)
            if self.is_dry_run or not plan.steps:
                return plan
        # A write never rests on an old list, since people edit tickets too.
        await self._writer.read()
        self._details, self._codeowners = {}, None
        return await self._plan(tests, now)

    async def close(self) -> None:
        await self._forge.api.close()

    def _note_states(self, tests: Group, now: float) -> None:
        before, self._states = self._states, {}
        for test in tests:
            was_open, since = before.get(test.key, (None, now))
            self._states[test.key] = test.is_open, since if was_open == test.is_open else now

    def _is_settled(self, test: TestFindings, now: float) -> bool:
        """A finding may open and close while a backlog drains."""
        return now >= self._states[test.key][1] + span_seconds(self._forge.settings.settle)

    def _is_worth_a_ticket(self, test: TestFindings, now: float) -> bool:
        finding, overrules = test.latest, self._verdicts.control.overrules(self.project, now)
        is_mended = (finding.evidence.get("fix_proof") or {}).get("proven")
        is_old = test.last_failure < self._project_clock - self._lapse
        return not (is_mended or is_old or overrules.mute_of(finding))

    async def _plan(self, tests: Group, now: float) -> Plan:
        read = {ticket: read_marker(ticket) for ticket in self._writer.tickets}
        own = [e for e in read.values() if e and e.marker.project == digest(self.project)]
        mask = self._verdicts.control.purges_of(self.project).masked_text
        if masking := await asyncio.to_thread(self._masking, own, mask):
            return Plan(masking)
        own = [each for each in own if each.marker.state != "duplicate"]
        tickets = [each for each in own if not each.marker.is_overflow]
        await self._find_renames(tickets, tests)
        matches, groups = await asyncio.to_thread(match_tickets, tickets, tests)
        plan = Plan()
        for match in matches:
            plan.steps += await self._keep_up(match, now, plan.held_back)
        # Someone who rewrites a ticket may take the marker out.
        unmarked = {ticket.title for ticket, marked in read.items() if not marked}
        wanted: list[tuple[Group, MarkedTicket | None]] = [
            *((match.relapsed(), match.marked) for match in matches if not match.marked.is_open),
            *((group, None) for group in groups if _title(group) not in unmarked),
        ]
        wanted = [e for e in wanted if any(self._is_worth_a_ticket(test, now) for test in e[0])]
        ready = [e for e in wanted if any(self._is_settled(test, now) for test in e[0])]
        waiting = await self._open_within_caps(ready, tickets, now, plan)
        text = None if len(ready) < len(wanted) else ""
        if waiting:
            public = [[test.latest.to_json() for test in group] for group in waiting]
            text = to_markdown(explain_overflow(public, self._server)).strip()
        plan.steps += self._overflow.steps([e for e in own if e.marker.is_overflow], text)
        return plan

    def _masking(self, own: list[MarkedTicket], mask: Callable[[str], str]) -> list[ActionStep]:
        return list(filter(None, (self._writer.mask(each, mask) for each in own)))

    async def _find_renames(self, tickets: list[MarkedTicket], tests: Group) -> None:
        """Ask for the former suite of each test that a ticket has only under another suite."""
        keys = {key for each in tickets for key in each.marker.tests}
        names = {key.partition(".")[0] for key in keys}
        for test in tests:
            if test.key not in keys and test.key.partition(".")[0] in names:
                former = (await self._details_of(test)).get("former_suite")
                test.former_key = "" if former is None else key_of(test.latest, former)

    async def _keep_up(
        self, match: TicketMatch, now: float, held_back: list[str]
    ) -> list[ActionStep]:
        if not match.marked.is_open:
            return []
        marked, old, new = match.marked, match.marked.marker, match.updated_marker()
        has_grown = new.tests.keys() != old.tests.keys() or not set(new.ended) <= set(old.ended)
        if not match.keys:
            marker = replace(old, state="duplicate")
            return [self._writer.edit(marked, marker, None, "dropped", "duplicate")]
        if match.open_tests:
            is_due = old.state != "open" or now >= old.written + _EDIT_EVERY
            if not (has_grown or (new.seen > old.seen and is_due)):
                return []
            text = await self._text(match.open_tests)
            state = "open" if new.seen > old.seen else old.state
            return [self._writer.edit(marked, replace(new, state=state), text)]
        outcome = match.outcome()
        if outcome in ("", "lapsed"):
            held_back.append(f"Ticket {marked.ticket.number} stays open, since no fix is proven.")
        # One that we closed is open because a person wants it so.
        if outcome in ("", old.state) or old.state in ("fixed", "explained"):
            return []
        if not all(self._is_settled(test, now) for test in match.tests):
            return []
        seen = max(test.latest.closed or 0.0 for test in match.tests)
        marker = replace(new, state=outcome, seen=seen)
        if outcome == "lapsed":
            return [self._writer.edit(marked, marker, news=outcome)]
        is_fixed = outcome == "fixed"
        return [
            self._writer.edit(marked, marker, None, "fixed" if is_fixed else "dropped", outcome)
        ]

    async def _open_within_caps(
        self,
        wanted: list[tuple[Group, MarkedTicket | None]],
        tickets: list[MarkedTicket],
        now: float,
        plan: Plan,
    ) -> list[Group]:
        """Add the steps that file and reopen. Returns the groups that must wait."""
        caps, waiting = self._forge.settings, list[Group]()
        still_open = sum(each.is_open for each in tickets)
        this_hour = sum(each.ticket.created > now - HOUR for each in tickets)
        for group, closed in sorted(wanted, key=lambda e: e[0][0].latest.kind != "test_broken"):
            is_full = still_open >= caps.max_open_tickets
            if is_full or (not closed and this_hour >= caps.max_tickets_per_hour):
                waiting.append(group)
                if len(waiting) <= _HELD_BACK_LISTED:
                    cap = "max_open_tickets" if is_full else "max_tickets_per_hour"
                    plan.held_back.append(f"“{_title(group)}” waits, since {cap} is reached.")
                continue
            still_open, this_hour = still_open + 1, this_hour + (not closed)
            marker = with_tests(TicketMarker(project=digest(self.project)), group)
            text = await self._text(group)
            if closed:
                # It now stands for this group alone, so that its other tests can get their own.
                marker = replace(marker, title=closed.marker.title, text=closed.marker.text)
                plan.steps.append(self._writer.edit(closed, marker, text, "open", "relapsed"))
            else:
                plan.steps.append(self._writer.file(marker, text))
        if len(waiting) > _HELD_BACK_LISTED:
            plan.held_back.append(f"{len(waiting) - _HELD_BACK_LISTED:,} more tickets wait.")
        return waiting

    async def _text(self, group: Group) -> TicketText:
        self._codeowners = self._codeowners or await read_codeowners(self._forge)
        paths = []
        for test in group[:_TESTS_FOR_OWNERS]:
            failures = (await self._details_of(test)).get("failures")
            selector, suite = (
                failures[0]["selector"] if failures else "",
                test.latest.subject["suite"],
            )
            paths.append(file_of(selector, suite, self._forge.settings.repository))
        owners = await asyncio.to_thread(owners_of, self._codeowners, paths)
        findings = [test.latest.to_json() for test in group]
        text = to_markdown(explain_ticket(findings, self._server, self._forge.commit_url))
        text += f"\nOwners: {' '.join(owners)}" if owners else ""
        return TicketText(_title(group), text.strip(), tuple(owners))

    async def _details_of(self, test: TestFindings) -> Json:
        if test.key not in self._details:
            named = {key: test.latest.subject.get(key, "") for key in ("suite", "test", "variant")}
            try:
                answer = await ask(self._verdicts, self.project, "test", limit="1", **named)
            except NotFoundError:
                return {}
            self._details[test.key] = {
                "former_suite": answer.get("former_suite"),
                "failures": answer["failures"][:1],
            }
        return self._details[test.key]


def _title(group: Group) -> str:
    return ticket_title(group[0].latest.to_json(), len(group))
