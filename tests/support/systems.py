"""Both kinds of server behind one interface, for tests of what outlives kills and rebuilds."""

import json
import sqlite3
import subprocess
from contextlib import closing, suppress

from tools.stack import WHYRED
from tools.stack.kafka import run_tool
from whyred.control.records import decode_record
from whyred.control.state import ControlState


def whyred(*arguments, text=None, status=0):
    done = subprocess.run([*WHYRED, *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


class SingleProcess:
    def __init__(self, server):
        self.server = server

    def kill_and_start(self):
        self.server.kill()
        self.server.start()

    def rebuild(self):
        self.server.stop()
        whyred("rebuild", "--data", self.server.data)
        self.server.start()

    def stored_days(self):
        control = ControlState()
        with self._database() as database, suppress(sqlite3.OperationalError):
            for (record,) in database.execute("SELECT record FROM control"):
                control.put(decode_record(record, "the data folder"))
        return len(control.days())

    def lose_raw_results(self):
        with self._database() as database, database:
            database.execute("DELETE FROM log")

    def _database(self):
        return closing(sqlite3.connect(self.server.data / "whyred.sqlite"))


class OnKafka:
    def __init__(self, cluster):
        self.cluster, self.worker, self.server = cluster, cluster.worker(), cluster.serve()

    def kill_and_start(self):
        for each in (self.worker, self.server):
            each.kill()
            each.start()

    def rebuild(self):
        self.worker.stop()
        whyred("rebuild", "--kafka", self.cluster.servers, "--settings", self.cluster.settings_file)
        self.worker.start()

    def stored_days(self):
        keys = {record.key for record in self.cluster.read(self.cluster.topics.control)}
        return sum(key.startswith(b"day/") for key in keys)

    def lose_raw_results(self):
        places = [{"topic": self.cluster.topics.results, "partition": n} for n in range(2)]
        offsets = self.cluster.folder / "offsets.json"
        offsets.write_text(json.dumps({"partitions": [each | {"offset": -1} for each in places]}))
        options = "--bootstrap-server", self.cluster.servers, "--offset-json-file", str(offsets)
        run_tool("org.apache.kafka.tools.DeleteRecordsCommand", *options)
