"""What the demo prints."""

import asyncio
from collections.abc import Callable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from whyred.demo.kestrel import MACHINES, PROJECT, TESTS
from whyred.demo.planted import FAILING_CHANGE, LOOSENING_CHANGE, STALE_CHANGE
from whyred.demo.timeline import HISTORY_DAYS
from whyred.events.finding import Finding
from whyred.events.text import printable

_POLL_SECONDS = 0.25
_KIND_WIDTH = len("tolerance_loosened")
_STYLES = {"test": "yellow", "change": "magenta", "tolerance": "blue", "order": "yellow"}
_QUESTIONS = {
    FAILING_CHANGE: "red by its own fault",
    LOOSENING_CHANGE: "loosens a tolerance",
    STALE_CHANGE: "green, but stale",
}


class Narrator:
    def __init__(self, program: str) -> None:
        self._program = program
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._announced: set[str] = set()

    def say(self, line: str | Text = "") -> None:
        self._console.print(line, soft_wrap=True)

    def introduce(self, url: str) -> None:
        cards = sum(machine.cards for machine in MACHINES)
        self.say(
            f"A simulated project, {PROJECT}: {len(TESTS)} tests on {len(MACHINES)} hosts with "
            f"{cards} cards,\n{HISTORY_DAYS} days of history, and faults for whyred to find.\n"
        )
        self._point_at(url)

    def go_live(self, url: str) -> None:
        self.say("\nResults now arrive live. Ctrl-C stops them. Ask from another terminal:")
        for change, answer in _QUESTIONS.items():
            command = f"  {self._program} why --to {url} --project {PROJECT} --change {change}"
            self.say(Text.assemble(command, (f"  # {answer}", "dim")))
        self.say()
        self._point_at(url)

    async def follow(self, findings: Callable[[], list[Finding]]) -> None:
        """Print each finding as it opens, and again as it closes."""
        while True:
            self.update(findings())
            await asyncio.sleep(_POLL_SECONDS)

    def update(self, findings: list[Finding]) -> None:
        for finding in findings:
            if finding.closed is None and finding.id not in self._announced:
                self._announced.add(finding.id)
                style = _STYLES.get(finding.kind.partition("_")[0], "red")
                self._row(finding.kind, f"bold {style}", finding.summary)
            elif finding.closed is not None and finding.id in self._announced:
                self._announced.remove(finding.id)
                subject = " ".join(finding.subject.values())
                self._row(f"{finding.closed_reason}", "green", f"{finding.kind}: {subject}")

    def _row(self, label: str, style: str, sentence: str) -> None:
        row = Table.grid(padding=(0, 2))
        row.add_column(width=_KIND_WIDTH, style=style)
        row.add_column(overflow="fold")
        row.add_row(Text(label), Text(printable(sentence)))
        self._console.print(row)

    def _point_at(self, url: str) -> None:
        self.say(Text.assemble("Open ", (url, "bold underline"), "\n"))
