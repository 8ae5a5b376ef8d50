"""The steps that file and change tickets."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from whyred.actions.actor import ActionStep
from whyred.actions.forges.comments import marked_comments
from whyred.actions.forges.errors import ForgeRefusalError
from whyred.actions.forges.forge import Forge, Thread, Ticket, TicketState, unless_gone
from whyred.actions.tickets.marker import MarkedTicket, TicketMarker, digest
from whyred.events.times import MINUTE
from whyred.printing.markdown import without_markup_escapes
from whyred.printing.tickets import NEWS

_LIST_EVERY = 5 * MINUTE
_ASSIGNEES_TRIED = 3


class TicketText(NamedTuple):
    title: str
    text: str
    owners: tuple[str, ...] = ()


class TicketWriter:
    """It also keeps the list of our tickets, which each write puts out of date."""

    def __init__(self, forge: Forge, clock: Callable[[], float]) -> None:
        self._forge, self._clock = forge, clock
        self.tickets: list[Ticket] = []
        self._list_at = 0.0
        self._refusal, self._refused_until = "", 0.0
        self._just_filed: list[tuple[float, Ticket]] = []

    @property
    def is_out_of_date(self) -> bool:
        return self._clock() >= self._list_at

    @property
    def refusal(self) -> str:
        """What the forge has just refused, such as a ticket where issues are turned off."""
        return self._refusal if self._clock() < self._refused_until else ""

    async def read(self) -> None:
        listed, now = await self._forge.own_tickets(), self._clock()
        # GitHub's list can lag behind a write.
        numbers = {each.number for each in listed}
        self._just_filed = [
            (time, each)
            for time, each in self._just_filed
            if each.number not in numbers and now < time + _LIST_EVERY
        ]
        self.tickets = listed + [each for _, each in self._just_filed]
        self._list_at = now + _LIST_EVERY

    def file(self, marker: TicketMarker, text: TicketText) -> ActionStep:
        marker = replace(
            marker, title=digest(text.title), text=digest(text.text), written=self._clock()
        )
        run = partial(self._file, text, marker.above(text.text))
        return self._step(f"File the ticket “{text.title}”", run, text.text)

    def edit(
        self,
        marked: MarkedTicket,
        marker: TicketMarker,
        text: TicketText | None = None,
        state: TicketState | None = None,
        news: str = "",
    ) -> ActionStep:
        """A title or a text that a person has changed stays. `news` is a key of NEWS."""
        title, body = marked.ticket.title, marked.text
        if text and digest(title) == marked.marker.title:
            title, marker = text.title, replace(marker, title=digest(text.title))
        if text and marked.is_as_written:
            body, marker = text.text, replace(marker, text=digest(text.text))
        if text:
            marker = replace(marker, written=self._clock())
        verb = {None: "Update", "open": "Reopen"}.get(state, "Close")
        number, shown = marked.ticket.number, [NEWS.get(news, ""), body if text else ""]
        run = partial(self._edit, number, title, marker.above(body), state, news, marker.seen)
        return self._step(f"{verb} ticket {number}", run, "\n\n".join(filter(None, shown)))

    def mask(self, marked: MarkedTicket, masked: Callable[[str], str]) -> ActionStep | None:
        """Take purged texts out, even of what a person has edited."""
        marker, title = marked.marker, _masked_markup(marked.ticket.title, masked)
        body = _masked_markup(marked.text, masked)
        if (title, body) == (marked.ticket.title, marked.text):
            return None
        if digest(marked.ticket.title) == marker.title:
            marker = replace(marker, title=digest(title))
        if marked.is_as_written:
            marker = replace(marker, text=digest(body))
        run = partial(self._edit, marked.ticket.number, title, marker.above(body), None, "", 0)
        return self._step(f"Remove a purged text from ticket {marked.ticket.number}", run, body)

    def _step(self, summary: str, write: Callable[[], Awaitable[None]], text: str) -> ActionStep:
        async def run() -> None:
            self._list_at = 0.0
            try:
                await write()
            except ForgeRefusalError as error:
                if error.status < 500 and not error.retry_after:
                    self._refusal, self._refused_until = str(error), self._clock() + MINUTE
                raise

        return ActionStep(summary, run, text)

    async def _file(self, text: TicketText, body: str) -> None:
        ticket = await self._forge.file_ticket(text.title, body, self._forge.settings.ticket_labels)
        self._just_filed.append((self._clock(), ticket))
        # Apart from the filing, which a refused assignee would fail.
        for login in [each[1:] for each in text.owners if "/" not in each][:_ASSIGNEES_TRIED]:
            try:
                if await self._forge.assign(ticket.number, login):
                    return
            except ForgeRefusalError as error:
                if error.retry_after:
                    raise

    async def _edit(
        self, number: int, title: str, body: str, state: TicketState | None, news: str, seen: float
    ) -> None:
        """The comment comes first: once the marker is written, the step is never planned again."""
        if news:
            await self._say_once(Thread(number, is_pull=False), news, seen)
        await self._forge.edit_ticket(number, title, body, state)

    async def _say_once(self, thread: Thread, news: str, seen: float) -> None:
        forge, marker = self._forge, f"<!-- whyred news {news} {seen:.0f} -->"
        try:
            if not await marked_comments(forge, thread, marker):
                await forge.add_comment(thread, f"{marker}\n\n{NEWS[news]}")
            for extra in (await marked_comments(forge, thread, marker))[1:]:
                await unless_gone(forge.delete_comment(thread, extra.id))
        except ForgeRefusalError as error:
            # A locked ticket takes no comment, and can still be closed.
            if error.retry_after or error.status != 403:
                raise


def _masked_markup(text: str, masked: Callable[[str], str]) -> str:
    """A line that holds the text only behind escapes goes whole."""
    lines = [(line, without_markup_escapes(line)) for line in masked(text).split("\n")]
    return "\n".join(
        line if line == plain or masked(plain) == plain else "(purged)" for line, plain in lines
    )
