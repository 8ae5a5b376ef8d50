import re
import shlex
import subprocess

import pytest

from tests.support.server import Server
from tests.support.waiting import wait_for
from tools.stack import WHYRED
from tools.stack.network import free_port
from tools.stack.process import Process
from whyred.demo import PLANTED, PROJECT
from whyred.runner.delivery.http import get_json

pytestmark = pytest.mark.slow


def demo(folder, *arguments, says="Open http"):
    command = [*WHYRED, "demo", *arguments]
    process = Process(command, folder / "demo.log", ready=lambda: says in process.output())
    return process


def whyred(*arguments):
    return subprocess.run([*WHYRED, *arguments], capture_output=True, text=True, check=False)


def results(url):
    return get_json(url, "/api/v1/summary", {"project": PROJECT}, timeout=60)["results"]


def test_it_prints_its_address_the_findings_and_commands_that_work(tmp_path):
    with demo(tmp_path, "--listen", "127.0.0.1:0", says="Ctrl-C") as process:
        url = re.search(r"Open (http\S+)", process.output())[1]
        wait_for(lambda: all(f"\n{each.kind} " in process.output() for each in PLANTED), 180)
        questions = re.findall(r"whyred (why .*?)  #", process.output())
        red, loosened, stale = (whyred(*shlex.split(each)).stdout for each in questions)
        assert "test_conv1d" in red
        assert "raised the limit" in loosened
        assert "stale" in stale.lower()
        before = results(url)
        wait_for(lambda: results(url) > before, what="live results")
        assert process.stop() == 0


def test_it_streams_into_a_server_that_starts_later_and_sends_its_history_once(tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with demo(tmp_path, "--to", url, "--no-live", says="Waiting for") as process:
        with Server(tmp_path / "server", port=port):
            wait_for(lambda: not process.running, 180)
            assert process.returncode == 0
            counted = results(url)
            again = whyred("demo", "--to", url, "--no-live")
            assert (again.returncode, results(url)) == (0, counted)
        assert counted > 40_000
        assert "has the history already" in again.stdout


def test_a_refusal_is_one_line(tmp_path):
    settings = '[[tokens]]\nscope = "write"\nprojects = ["*"]\nsecret = "0123456789abcdef"'
    with Server(tmp_path, settings=settings) as server:
        refused = whyred("demo", "--to", server.url)
    assert refused.returncode == 1
    assert re.fullmatch(r"whyred: HTTP 401: .*WHYRED_TOKEN\n", refused.stderr)


def test_a_real_servers_variables_do_not_reach_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYRED_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("WHYRED_DATA", str(tmp_path / "real"))
    with demo(tmp_path, "--listen", "127.0.0.1:0", says="Ctrl-C"):
        assert not (tmp_path / "real").exists()
