"""Events as a producer would write them, and both stages wired together in memory."""

import random

import orjson

from whyred.checkpoint.batches import encode_records
from whyred.control.state import ControlState
from whyred.events.times import DAY
from whyred.settings import Settings
from whyred.stages.dedup.stage import DedupStage
from whyred.stages.judge import JudgeStage
from whyred.stages.records import Record

START = 1_704_067_200  # 2024-01-01T00:00:00Z
NOW = START + 400 * DAY


def result(**fields):
    usual = {"project": "p", "run": "1", "test": "t", "host": "h", "outcome": "pass"}
    return usual | {"time": START} | fields


def run_end(**fields):
    usual = {"type": "run_end", "project": "p", "run": "1", "host": "h", "time": START}
    return usual | {"status": "finished", "results": 1} | fields


def lines(events):
    return [orjson.dumps(event) for event in events]


def history(days, seed=1, runs_a_day=6, tests=12, churn=False):
    """Runs in time order. With `churn`, every name lasts two days."""
    chance = random.Random(seed)
    events = []
    for run in range(days * runs_a_day):
        start = START + run * DAY / runs_a_day + chance.uniform(0, 3000)
        age = f"-{run // runs_a_day // 2}" if churn else ""
        host = f"host-{chance.randrange(4)}{age}"
        events += [
            result(
                run=f"run-{run}",
                test=f"test_{test}{age}",
                host=host,
                devices=[str(test % 3)],
                outcome=chance.choices(["pass", "fail", "skip"], [20, 1, 1])[0],
                time=round(start + test * 7.25, 2),
            )
            for test in range(tests)
        ]
    return events


class Store:
    """What a driver keeps of one stage."""

    def __init__(self):
        self.head, self.blobs, self.written = None, {}, 0

    def save(self, stage):
        checkpoint = stage.checkpoint()
        self.head = checkpoint.head
        self.blobs |= checkpoint.added
        self.written += checkpoint.size
        for blob_id in checkpoint.removed:
            del self.blobs[blob_id]

    def load(self, stage):
        if self.head:
            stage.restore(self.head, sorted(self.blobs.items()))
        return stage

    @property
    def size(self):
        return sum(map(len, self.blobs.values()))


class Stages:
    """Each stage can be crashed, to carry on from its last checkpoint."""

    def __init__(self, settings=None):
        self.settings = settings or Settings()
        self.now, self.control = NOW, ControlState()
        self.results, self.evidence = [], []
        self.dedup_store, self.judge_store = Store(), Store()
        self.crash_dedup_stage()
        self.crash_judge_stage()

    def crash_dedup_stage(self):
        self.dedup_stage = self.dedup_store.load(DedupStage(self.settings, control=self.control))

    def crash_judge_stage(self):
        self.judge_stage = self.judge_store.load(JudgeStage(self.settings, self.control))

    def send(self, events):
        self.results.append(Record(len(self.results), b"\n".join(lines(events)), self.now))
        return self.run()

    def run(self):
        for batch in self.dedup_stage.process(
            self.results[self.dedup_stage.next_offset :]
        ).evidence:
            for value in encode_records(batch):
                self.evidence.append(Record(len(self.evidence), value, self.now))
        self.judge_stage.process(self.evidence[self.judge_stage.next_offset :], self.now)
        self.judge_stage.tick(self.now)
        return self.judge_stage.projects.get("p")

    def save(self):
        self.dedup_store.save(self.dedup_stage)
        self.judge_store.save(self.judge_stage)
