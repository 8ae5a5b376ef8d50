"""The harness can fail: damage that whyred cannot survive is reported."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tools.faults.disk import Disk
from tools.faults.fleet import Batch
from tools.faults.process_faults import fill_the_disk
from tools.faults.systems import SingleProcess
from tools.faults.trial import Trial, single_process
from whyred.embedded.database import FILE_NAME

pytestmark = pytest.mark.slow


def go_back_to_a_backup(scene):
    server, data, backup = scene.system.server, scene.system.data, scene.folder / "backup"
    server.stop()
    shutil.copytree(data, backup)
    server.start()
    scene.wait_for_progress()
    server.stop()
    shutil.copytree(backup, data, dirs_exist_ok=True)


def forget_what_was_seen_and_resend(scene):
    scene.system.server.stop()
    with closing(sqlite3.connect(scene.system.data / FILE_NAME)) as database, database:
        database.execute("DELETE FROM blobs WHERE stage = 'test'")
    scene.system.server.start()
    scene.feed.deliver(Batch(0, scene.feed.acknowledged[0].lines[:7]))


def test_a_loss_is_caught(stream, undisturbed, tmp_path):
    with single_process(tmp_path) as place:
        trial = Trial(stream, undisturbed, seed=1, timeout=2)
        report = trial.run(place, [go_back_to_a_backup], tmp_path)

    assert all(tally.lost and not tally.doubled for tally in report.tallies)
    assert any("listing='hosts'" in problem for problem in report.problems)


def test_a_double_and_a_missing_finding_are_caught(stream, undisturbed, tmp_path):
    imagined = ("cedar", "host_failing", (("host", "host-0"),))
    with single_process(tmp_path) as place:
        trial = Trial(stream, undisturbed | {imagined}, seed=1, timeout=5)
        report = trial.run(place, [forget_what_was_seen_and_resend], tmp_path)

    assert (report.tallies[-1].lost, report.tallies[-1].doubled) == (0, 7)
    assert f"no longer open: {imagined}" in report.problems


def test_a_limit_on_file_size_stands_in_for_a_full_disk(stream, undisturbed, tmp_path):
    unmounted = Disk(tmp_path / "data", megabytes=0)
    with SingleProcess(tmp_path, unmounted.folder) as system:
        trial = Trial(stream, undisturbed, seed=1)
        report = trial.run((system, unmounted), [fill_the_disk], tmp_path)

    assert report.problems == []
    assert report.statuses[503]
