"""The one ticket that says what the caps hold back."""

from functools import partial

from msgspec.structs import replace

from whyred.actions.actor import ActionStep
from whyred.actions.tickets.marker import MarkedTicket, TicketMarker
from whyred.actions.tickets.writer import TicketText, TicketWriter

_TITLE = "More tests are flaky or broken than whyred may file tickets for"


class OverflowTicket:
    def __init__(self, writer: TicketWriter, project: str) -> None:
        self._writer, self._marker = writer, TicketMarker(project=project, is_overflow=True)
        # Each text is written once, so that two servers that disagree do not take turns.
        self._written: str | None = None

    def steps(self, found: list[MarkedTicket], text: str | None) -> list[ActionStep]:
        """`text` is empty if nothing is held back, and None if that is not known yet."""
        found = sorted(found, key=lambda each: each.ticket.number)
        steps = [
            self._writer.edit(each, replace(each.marker, state="duplicate"), None, "dropped")
            for each in found[1:]
            if each.is_open
        ]
        if text is not None and text != self._written and (step := self._step(found[:1], text)):
            steps.append(ActionStep(step.summary, partial(self._take, step, text), step.text))
        return steps

    def _step(self, found: list[MarkedTicket], text: str) -> ActionStep | None:
        if not found:
            return self._writer.file(self._marker, TicketText(_TITLE, text)) if text else None
        marked, is_in_use = found[0], found[0].marker.state == "open"
        marker = replace(marked.marker, state="open" if text else "fixed")
        if not text:
            return self._writer.edit(marked, marker, None, "fixed") if is_in_use else None
        if not is_in_use:
            return self._writer.edit(marked, marker, TicketText(_TITLE, text), "open")
        if marked.is_open and marked.is_as_written and marked.text != text:
            return self._writer.edit(marked, marker, TicketText(_TITLE, text))
        return None

    async def _take(self, step: ActionStep, text: str) -> None:
        await step.run()
        self._written = text
