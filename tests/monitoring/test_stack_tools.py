"""The supervisor of real servers, and what happens where a program cannot be had."""

import socket
import subprocess
import sys

import psutil
import pytest

from tests.support.programs import require
from tests.support.waiting import wait_for
from tools.stack import ROOT, StackError, programs
from tools.stack.network import LOOPBACK, free_port
from tools.stack.process import Process

WITH_A_CHILD = ["sh", "-c", "sleep 600 & echo $!; wait"]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_port_in_use_is_passed_over():
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        assert free_port(port) != port


def test_a_port_that_another_process_was_given_is_passed_over():
    port = free_port()
    script = f"from tools.stack.network import free_port; print(free_port({port}))"
    assert int(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT)) != port


def test_a_frozen_process_stops_with_its_children_and_can_start_again(tmp_path):
    with Process(WITH_A_CHILD, tmp_path / "sh.log") as process:
        child, first = int(wait_for(process.output)), process.pid
        process.freeze()
        wait_for(lambda: psutil.Process(first).status() == psutil.STATUS_STOPPED)
        process.restart()
        wait_for(lambda: gone(child))
        assert process.running
        assert process.pid != first
    assert process.returncode == -15


def test_one_that_ignores_sigterm_is_killed(tmp_path):
    stubborn = ["sh", "-c", "trap '' TERM; echo ready; sleep 600"]
    with Process(stubborn, tmp_path / "sh.log") as process:
        wait_for(process.output)
        assert process.stop(timeout=0.1) == -9


def test_a_failed_start_shows_the_log(tmp_path):
    failing = Process(["sh", "-c", "echo no room; exit 3"], tmp_path / "db.log", ready=bool)
    with pytest.raises(StackError, match=r"db exited with status 3.*\nno room"):
        failing.start()


def test_nothing_outlives_a_supervisor_that_is_killed(tmp_path):
    log = tmp_path / "inner.log"
    script = (
        "import pathlib, time; from tools.stack.process import Process;"
        f"kept = Process({WITH_A_CHILD}, pathlib.Path({str(log)!r})).start();"
        "print('started', flush=True); time.sleep(600)"
    )
    with Process([sys.executable, "-c", script], tmp_path / "outer.log", cwd=ROOT) as supervisor:
        wait_for(supervisor.output)
        grandchild = int(wait_for(log.read_text))
        supervisor.kill()
        wait_for(lambda: gone(grandchild))


@pytest.mark.parametrize(
    ("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)]
)
def test_a_missing_program_skips_with_how_to_get_it_and_fails_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setitem(programs.PROGRAMS, "absent-server", programs.Program(("absent",)))
    monkeypatch.setenv("WHYRED_TEST_NO_INSTALL", "1")
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match=r"needs absent-server: .*`apt-get install absent`"):
        require("absent-server")


def test_missing_libraries_for_node_fail_in_ci_with_how_to_get_them(monkeypatch):
    require("npm")
    monkeypatch.setitem(programs.PROGRAMS, "library", programs.Program(npm=("absent@1.0.0",)))
    monkeypatch.setenv("WHYRED_TEST_NO_INSTALL", "1")
    monkeypatch.setenv("CI", "true")
    with pytest.raises(pytest.fail.Exception, match="needs library: let npm install absent@1"):
        require("library")
