"""`whyred serve --kafka`: results go to Kafka, findings come from it, questions go to workers."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import quote

import aiohttp
import msgspec

from whyred.cluster.control_topic import ControlTopic
from whyred.cluster.findings_topic import FindingsConsumer
from whyred.cluster.leader import Leader
from whyred.control.records import ControlRecord, Purge
from whyred.events.errors import BadQuestionError, NotFoundError, UnavailableError
from whyred.events.finding import Finding
from whyred.events.partitioning import Routed
from whyred.kafka.connection import describe
from whyred.kafka.patches import forbid_automatic_topics
from whyred.kafka.producer import ResultProducer
from whyred.kafka.topics import Topics, ensure_topics
from whyred.metrics.instruments import Instruments
from whyred.queries.names import HeldNames, Names
from whyred.retry import Retry, RetryPolicy
from whyred.settings import Settings
from whyred.web.access import read_secret
from whyred.web.refusals import ErrorReply
from whyred.web.replies import JSON_TYPE

QUESTION_PATH = "/internal/v1/"
NAMES_PATH = "/internal/names"
# How far the server has read the control topic. The worker answers once it has read as far.
CONTROL_HEADER = "Whyred-Control-Offset"
# About as long as a partition takes to move from one worker to another.
_HANDOVER_WAIT = RetryPolicy.steady(0.2, seconds=5)
_ANSWER_SECONDS = 20
_PURGE_WAIT = RetryPolicy.steady(0.2, seconds=600)
_ERRORS = {400: BadQuestionError, 404: NotFoundError}


class KafkaPipeline:
    """The server's `Pipeline` on Kafka. It keeps no state, so any number may run."""

    def __init__(self, servers: str, settings: Settings) -> None:
        self.instruments = Instruments()
        self._servers, self._settings = servers, settings
        self._producer = ResultProducer(servers, settings.kafka)
        self._consumer = FindingsConsumer(servers, settings.kafka)
        self._control = ControlTopic(servers, settings)
        self.control = self._control.state
        self._leader = Leader(servers, settings.kafka)

    async def start(self) -> None:
        forbid_automatic_topics()
        found = await ensure_topics(self._servers, self._settings)
        await self._control.open(found[Topics.of(self._settings.kafka).results].id)
        await self._producer.start()
        self._http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_ANSWER_SECONDS))
        loops = (self._consumer.run, self._control.follow)
        self._following = [asyncio.create_task(loop()) for loop in loops]

    async def stop(self) -> None:
        for task in self._following:
            task.cancel()
        await asyncio.gather(*self._following, return_exceptions=True)
        await self._producer.stop()
        await self._http.close()

    async def failure(self) -> BaseException:
        done, _ = await asyncio.wait(self._following, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().exception() or RuntimeError("no longer following Kafka")

    def unready(self) -> str | None:
        return self._consumer.trouble

    async def stand_to_lead(self) -> None:
        await self._leader.run()

    def leads(self) -> bool:
        return self._leader.leads and not self.unready()

    async def publish(self, batch: Routed) -> None:
        await self._producer.send(batch)

    def check_room(self, project: str) -> None:
        """Results wait on Kafka, so there always is."""

    async def held_names(self, project: str, names: Names) -> HeldNames:
        body = await self._ask_owner(project, NAMES_PATH, {}, msgspec.json.encode(names))
        return msgspec.json.decode(body, type=HeldNames)

    def projects(self) -> list[str]:
        return sorted(name for snapshot in self._consumer.snapshots() for name in snapshot.projects)

    def findings(self, project: str | None = None) -> list[Finding]:
        return [
            finding
            for snapshot in self._consumer.snapshots()
            for finding in snapshot.findings.values()
            if project in (None, finding.project)
        ]

    async def window_metrics(self) -> bytes:
        return b""  # the workers export them

    async def ask(self, project: str, question: str, parameters: Mapping[str, str]) -> bytes:
        path, retry = QUESTION_PATH + quote(question, safe=""), Retry(_HANDOVER_WAIT)
        while True:
            try:
                return await self._ask_owner(project, path, parameters)
            except UnavailableError:
                if not await retry.wait_async():
                    raise

    async def keep(self, records: Sequence[ControlRecord], removed: Sequence[str] = ()) -> None:
        await self._control.write(records, removed)

    async def purge(self, purge: Purge) -> None:
        await self.keep([await self._control.placed(purge)])
        retry = Retry(_PURGE_WAIT)
        while True:
            try:
                # A worker answers for a project only once it has carried out its purges.
                with suppress(NotFoundError):
                    await self.ask(purge.project, "runs", {"limit": "1"})
                return await self._consumer.catch_up()
            except UnavailableError as error:
                if not await retry.wait_async():
                    reason = f"the purge is stored, and waits for a worker ({error})"
                    raise UnavailableError(reason) from None

    async def _ask_owner(
        self, project: str, path: str, parameters: Mapping[str, str], data: bytes | None = None
    ) -> bytes:
        owner = self._owner(project)
        secret = read_secret(self._settings, project)
        headers = {CONTROL_HEADER: str(self._control.next_offset)}
        try:
            async with self._http.request(
                "POST" if data else "GET",
                owner + path,
                data=data,
                params={**parameters, "project": project},
                headers=headers | ({"Authorization": f"Bearer {secret}"} if secret else {}),
                allow_redirects=False,
            ) as response:
                body = await response.read()
            if response.status == 200 and response.content_type == JSON_TYPE:
                return body
            reason = msgspec.json.decode(body, type=ErrorReply).error
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise UnavailableError(f"the worker at {owner}: {describe(error)}") from None
        if response.status in _ERRORS:
            raise _ERRORS[response.status](reason)
        raise UnavailableError(f"the worker at {owner}: {reason}")

    def _owner(self, project: str) -> str:
        for snapshot in self._consumer.snapshots():
            if project in snapshot.projects:
                return snapshot.url
        raise NotFoundError(f"there is no project {project!r}")
