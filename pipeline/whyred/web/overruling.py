"""Carrying out a person's request to overrule: who may, what it names, and storing it."""

import secrets
import time
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from aiohttp import web
from msgspec.structs import replace

from whyred.control import records, requests
from whyred.control.fingerprint import MASK, Fingerprint
from whyred.control.purges import purged_records
from whyred.control.records import Overrule, Purge, Signed
from whyred.events.errors import BadQuestionError, ForbiddenError, NotFoundError
from whyred.events.finding import Json
from whyred.events.naming import split_node_id
from whyred.events.outcomes import JOB_TEST
from whyred.events.signature import read_error
from whyred.events.times import HOUR, parse_time, span_seconds
from whyred.queries.overrules import OverruleOutline, describe_overrule
from whyred.queries.paging import LARGEST_LIMIT
from whyred.queries.question import quoted
from whyred.settings.server import Scope
from whyred.web.access import caller_of
from whyred.web.api import ask
from whyred.web.pipeline import PIPELINE

# Each is served at POST /api/v1/NAME. All but `undo` need the scope of their name.
ACTIONS: dict[str, type[requests.Request]] = {
    "quarantine": requests.QuarantineRequest,
    "mute": requests.MuteRequest,
    "correct": requests.CorrectRequest,
    "reset": requests.ResetRequest,
    "undo": requests.UndoRequest,
    "purge": requests.PurgeRequest,
}
_SCOPES: dict[type, Scope] = {
    requests.QuarantineRequest: "quarantine",
    requests.MuteRequest: "mute",
    requests.CorrectRequest: "correct",
    requests.ResetRequest: "reset",
    requests.PurgeRequest: "purge",
    records.QuarantineRule: "quarantine",
    records.Mute: "mute",
    records.Correction: "correct",
    records.HostReset: "reset",
}
_NAMES_LISTED = 10
# Answers give times to the millisecond, and the newest failure must not fall after its reset.
_ROUNDING = 0.001


def read_request(action: str, fields: object) -> requests.Request:
    """A form gives every value as text, so `true` and `false` may be text."""
    try:
        return msgspec.convert(fields, ACTIONS[action], strict=False)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        if "regex" in problem:
            problem = "give a span such as 36h or 7d" if key == "for`" else "it is blank"
        raise BadQuestionError(f"`{key}: {problem}" if key else problem) from None


async def carry_out(request: web.Request, wanted: requests.Request) -> OverruleOutline:
    """Return what was stored. Raises ForbiddenError, NotFoundError or BadQuestionError."""
    record: Overrule | Purge
    if isinstance(wanted, requests.UndoRequest):
        record = await _undo(request, wanted)
    elif isinstance(wanted, requests.PurgeRequest):
        record = await _Overruling(request, wanted).purge(wanted)
    else:
        record = await _Overruling(request, wanted).overrule(wanted)
    return describe_overrule(record, time.time())


def _signed(request: web.Request, wanted: requests.Request, project: str, scope: Scope) -> Signed:
    caller = caller_of(request)
    if not (token := caller.token_for(scope, project)):
        raise ForbiddenError(f"this token lacks the scope {scope!r} in the project {project!r}")
    if not (author := wanted.author.strip() or caller.login or token.name):
        raise BadQuestionError("give an `author`")
    return Signed(author=author, reason=wanted.reason.strip(), time=time.time(), token=token.name)


async def _undo(request: web.Request, wanted: requests.UndoRequest) -> Overrule:
    pipeline = request.app[PIPELINE]
    known = pipeline.control.records(wanted.project or None)
    record = next((each for each in known if each.id == wanted.id), None)
    if isinstance(record, Purge):
        raise BadQuestionError("a purge cannot be undone")
    if not isinstance(record, Overrule):
        raise NotFoundError(f"there is no overrule {quoted(wanted.id)}")
    signed = _signed(request, wanted, record.project, _SCOPES[type(record)])
    if record.is_in_force(signed.time):
        await pipeline.keep([record := replace(record, undone=signed)])
    return record


class _Overruling:
    """One request that makes a new record."""

    def __init__(self, request: web.Request, wanted: requests.Request) -> None:
        self._request, self._pipeline = request, request.app[PIPELINE]
        scope = _SCOPES[type(wanted)]
        self._project = wanted.project or self._only_project(scope)
        self._made = _signed(request, wanted, self._project, scope)
        self._common: Json = {
            "id": secrets.token_hex(6),
            "project": self._project,
            "made": self._made,
        }

    async def overrule(self, wanted: requests.Request) -> Overrule:
        assert isinstance(wanted, requests.LastingRequest)
        self._common["expires"] = self._made.time + span_seconds(wanted.span)
        makers: dict[type, Callable[[Any], Any]] = {
            requests.QuarantineRequest: self._quarantine,
            requests.MuteRequest: self._mute,
            requests.CorrectRequest: self._correct,
            requests.ResetRequest: self._reset,
        }
        record: Overrule = await makers[type(wanted)](wanted)
        record = self._pipeline.control.purges_of(self._project).masked_struct(record)
        # Otherwise the older one would come back when this one expires.
        replaced = replace(self._made, reason=f"replaced by {record.id}")
        older = [
            replace(each, undone=replaced)
            for each in self._pipeline.control.records(self._project)
            if isinstance(each, Overrule)
            and each.is_in_force(self._made.time)
            and record.replaces(each)
        ]
        await self._pipeline.keep([record, *older])
        return record

    async def purge(self, wanted: requests.PurgeRequest) -> Purge:
        control = self._pipeline.control
        run = text = None
        if wanted.text:
            self._common["made"] = replace(
                self._made, reason=self._made.reason.replace(wanted.text, MASK)
            )
            text = Fingerprint.of(wanted.text, is_sought=True)
        elif wanted.run and not control.purges_of(self._project).has_run(wanted.run):
            run = Fingerprint.of((await self._ask("run", run=wanted.run, limit="1"))["run"])
        elif wanted.run:
            run = Fingerprint.of(wanted.run)  # again, after one that was cut short
        if self._project not in self._pipeline.projects() and not control.records(self._project):
            raise NotFoundError(f"there is no project {quoted(self._project)}")
        purge = Purge(**self._common, run=run, text=text)
        await self._pipeline.keep(*purged_records(control.records(self._project), purge))
        await self._pipeline.purge(purge)
        return purge

    async def _quarantine(self, wanted: requests.QuarantineRequest) -> records.QuarantineRule:
        if wanted.test == JOB_TEST:
            raise BadQuestionError(f"{JOB_TEST} stands for tests that did not run, and is no test")
        suite, test = wanted.suite, wanted.test
        if suite is None:
            named = (await self._ask("tests", test=test, limit=str(LARGEST_LIMIT)))["tests"]
            if not named and "::" in test:
                suite, test = split_node_id(test)
            else:
                suite = _only_suite(named, test)
        return records.QuarantineRule(
            **self._common, suite=suite, test=test, variant=wanted.variant, keep_out=wanted.keep_out
        )

    async def _mute(self, wanted: requests.MuteRequest) -> records.Mute:
        known = self._pipeline.findings(self._project)
        if not (found := next((each for each in known if each.id == wanted.finding), None)):
            raise NotFoundError(f"no window has the finding {quoted(wanted.finding)}")
        return records.Mute(
            **self._common, finding=found.id, finding_kind=found.kind, subject=found.subject
        )

    async def _correct(self, wanted: requests.CorrectRequest) -> records.Correction:
        run = await self._ask("run", run=wanted.run)
        failures = [
            each
            for each in run["failures"]
            if wanted.test in (each["test"], each["selector"])
            and wanted.suite in (None, each["suite"])
            and wanted.variant in (None, each["variant"])
        ]
        suite = _only_suite(
            failures, wanted.test, f"the run {quoted(wanted.run)} has no failure of"
        )
        # An error with no message says nothing about other failures.
        errors = (read_error(each["message"], each["outcome"]) for each in failures)
        told = (each for each, error in zip(failures, errors, strict=True) if error.has_message)
        return records.Correction(
            **self._common,
            run=run["run"],
            suite=suite,
            test=failures[0]["test"],
            variant=wanted.variant,
            cause=wanted.cause,
            signatures=tuple(sorted({each["signature"] for each in told})),
            failed=max(parse_time(each["time"]) for each in failures),
        )

    async def _reset(self, wanted: requests.ResetRequest) -> records.HostReset:
        try:
            answer = await self._ask("host", host=wanted.host, limit="1")
            host, cards = answer["host"], [each["device"] for each in answer["cards"]]
        except NotFoundError:
            answer, host, cards = {}, wanted.host, []
        # A machine may have been drained for longer than the windows, or its project, last.
        drains = [e for e in self._pipeline.control.drains(self._project) if e.host == host]
        cards += [each.device for each in drains if each.device]
        if not answer or (wanted.device and wanted.device not in cards):
            drain = await self._drain_list(may_be_gone=bool(drains))
            faults = drain["hosts"] + drain["cards"] + drain["held_back"]
            listed = [each for each in faults if each["host"] == host]
            if not (answer or listed or drains):
                raise NotFoundError(f"no window has the host {quoted(host)}")
            answer, cards = drain, cards + [each["device"] for each in listed if "device" in each]
        if wanted.device and wanted.device not in cards:
            known = f"its cards are {_some(cards)}" if cards else "its results name no card"
            raise NotFoundError(f"{quoted(host)} has no card {quoted(wanted.device)}: {known}")
        # A project that is fed old logs lives in their time, and a reset dated today would excuse
        # the host until then.
        now = self._made.time
        clock = parse_time(answer["clock"]) + _ROUNDING if answer["clock"] else now
        repaired = clock if clock < now - HOUR else max(now, clock)
        # During a rebuild, the clock may not have reached the failures that it was drained for.
        repaired = max([repaired, *(each.failed for each in drains)])
        return records.HostReset(**self._common, host=host, device=wanted.device, repaired=repaired)

    async def _drain_list(self, *, may_be_gone: bool) -> Json:
        try:
            return await self._ask("drain")
        except NotFoundError:
            if not may_be_gone:
                raise
            return {"clock": None, "hosts": [], "cards": [], "held_back": []}

    async def _ask(self, question: str, **parameters: str) -> Json:
        body = await ask(self._request, self._project, question, parameters)
        return dict(msgspec.json.decode(body))

    def _only_project(self, scope: Scope) -> str:
        caller = caller_of(self._request)
        if not caller.has(scope):
            raise ForbiddenError(f"this token lacks the scope {scope!r}")
        projects = [name for name in self._pipeline.projects() if caller.may(scope, name)]
        if len(projects) != 1:
            raise BadQuestionError(f"name a `project`: {_some(projects) or 'none has results'}")
        return projects[0]


def _only_suite(tests: list[Json], name: str, missing: str = "no window has the test") -> str:
    suites = sorted({str(each["suite"]) for each in tests})
    if not suites:
        raise NotFoundError(f"{missing} {quoted(name)}")
    if len(suites) > 1:
        raise BadQuestionError(f"several suites have {quoted(name)}, so name one: {_some(suites)}")
    return suites[0]


def _some(names: Iterable[str]) -> str:
    listed = list(dict.fromkeys(names))
    more = f" and {len(listed) - _NAMES_LISTED} more" if len(listed) > _NAMES_LISTED else ""
    return ", ".join(map(quoted, listed[:_NAMES_LISTED])) + more
