"""Both stages back to back, with nothing between them to lose or repeat."""

import logging
from collections.abc import Iterable, Iterator

from whyred.checkpoint.blobs import Checkpoint
from whyred.control.state import ControlState
from whyred.embedded.database import Database
from whyred.settings import Settings
from whyred.stages.dedup.stage import DedupStage
from whyred.stages.judge import JudgeStage
from whyred.stages.records import Record, Stage, StageName

# Enough for NumPy to pay, and little enough that requests wait some tens of milliseconds.
GATHER_BYTES = 2 * 2**20
log = logging.getLogger(__name__)


class Engine:
    def __init__(self, settings: Settings, control: ControlState | None = None) -> None:
        self.control = control or ControlState()
        self.dedup_stage = DedupStage(settings, control=self.control)
        self.judge_stage = JudgeStage(settings, self.control)
        self._stages: dict[StageName, Stage] = {"test": self.dedup_stage, "fleet": self.judge_stage}

    @property
    def changed(self) -> bool:
        return any(stage.changed for stage in self._stages.values())

    def recover(self, database: Database) -> None:
        """Load the checkpoint, then run what the log holds beyond it, as of when it arrived."""
        database.load_control(self.control)
        self.restore(database)
        self.catch_up(database)

    def restore(self, database: Database) -> None:
        for name, stage in self._stages.items():
            database.restore(name, stage)

    def catch_up(self, database: Database) -> None:
        """Run the records of the log that the stages have not had."""
        for records in gathered(database.records(self.dedup_stage.next_offset)):
            self.process(records, records[-1].arrived)
            self.judge(records[-1].arrived)

    def process(self, records: list[Record], now: float) -> None:
        output = self.dedup_stage.process(records)
        for dead in output.dead:
            log.error("a logged line is no longer valid", extra={"reason": dead.reason})
        self.judge_stage.apply(output.evidence, now)

    def judge(self, now: float) -> None:
        self.judge_stage.tick(now)
        # There is no topic to publish them on: findings are read where they are.
        self.judge_stage.take_finding_updates()

    def checkpoint(self) -> dict[StageName, Checkpoint]:
        return {name: stage.checkpoint() for name, stage in self._stages.items()}


def gathered(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record.value)
        if size >= GATHER_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
