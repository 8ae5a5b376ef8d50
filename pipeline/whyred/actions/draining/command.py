"""Draining by the operator's own commands, which never run through a shell."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress

from whyred.actions.actor import ActionError
from whyred.actions.draining.way import reason_of
from whyred.control.fingerprint import MASK
from whyred.control.records import Drain
from whyred.events.errors import WhyredError
from whyred.events.text import printable
from whyred.events.times import span_seconds
from whyred.settings.drains import Draining

LEAVE_ALONE = 3
"""The exit status by which `drain` says that the machine is not whyred's to drain."""

# Senders choose these names. None can be an option, a path, a pattern or a list of hosts.
_is_plain = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,252}").fullmatch
_USUAL_VARIABLES = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR", "SYSTEMROOT")
_BYTES_KEPT, _CHARACTERS_SHOWN = 2**16, 1000
_SHORTEST_SECRET = 6
_LAST_OUTPUT_SECONDS = 1


class _CommandOutput(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.tail = b""
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.tail = (self.tail + data)[-_BYTES_KEPT:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.closed.set()

    def process_exited(self) -> None:
        self.exited.set()


class CommandWay:
    def __init__(self, settings: Draining) -> None:
        self._settings = settings
        for program in (settings.drain[0], settings.release[0]):
            if not shutil.which(program):
                raise WhyredError(f"`actions.drains`: there is no program {program!r} to run")
        if unset := [name for name in settings.pass_env if name not in os.environ]:
            raise WhyredError(f"`actions.drains`: `pass_env` has {unset[0]}, which is not set")
        names = (*_USUAL_VARIABLES, *settings.pass_env)
        self._variables = {name: os.environ[name] for name in names if name in os.environ}

    def node_of(self, host: str) -> str:
        return host

    def refusal(self, node: str, card: str) -> str:
        is_safe = _is_plain(node) and (not card or _is_plain(card))
        return "" if is_safe else "that name is not safe to give to a command"

    async def survey(self) -> None:
        return None

    async def was_overridden(self, record: Drain) -> bool:
        return False

    async def drain(self, record: Drain) -> bool:
        return await self._run(self._settings.drain, record, (0, LEAVE_ALONE)) == 0

    async def release(self, record: Drain) -> None:
        await self._run(self._settings.release, record, (0,))

    async def close(self) -> None:
        """Nothing stays open between commands."""

    async def _run(self, command: tuple[str, ...], record: Drain, good: tuple[int, ...]) -> int:
        told = {"WHYRED_PROJECT": record.project, "WHYRED_REASON": reason_of(record)}
        what = f"{command[0]} for {record.node}"
        try:
            process, output = await asyncio.get_running_loop().subprocess_exec(
                _CommandOutput,
                *(*command, record.node, record.card),
                stdin=subprocess.DEVNULL,
                stderr=subprocess.STDOUT,
                env=self._variables | told,
                start_new_session=True,
            )
        except OSError as error:
            raise ActionError(f"{what} did not start: {error.strerror}") from None
        try:
            await _wait(output.exited, span_seconds(self._settings.timeout))
            status = process.get_returncode()
            if status is not None and status in good:
                return status
            # A child that it left running may keep the pipe open.
            await _wait(output.closed, 0 if status is None else _LAST_OUTPUT_SECONDS)
        finally:
            if process.get_returncode() is None and os.name == "posix":
                with suppress(OSError):
                    os.killpg(process.get_pid(), signal.SIGKILL)
            with suppress(OSError):
                process.close()
        limit = self._settings.timeout
        end = f"was stopped after {limit}" if status is None else f"exited with status {status}"
        raise ActionError(f"{what} {end}: {self._shown(output.tail) or 'no output'}")

    def _shown(self, output: bytes) -> str:
        text = output.decode(errors="replace")
        values = (self._variables[name] for name in self._settings.pass_env)
        for value in sorted(values, key=len, reverse=True):
            text = text.replace(value, MASK) if len(value) >= _SHORTEST_SECRET else text
        return printable(" ".join(text.split())[-_CHARACTERS_SHOWN:])


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
