"""The package as a user gets it: installed in an empty environment, away from the checkout."""

import json
import os
import subprocess
import sys
import time
import venv

import pytest

from tests.support.checkout import clone
from tests.support.events import lines, result
from tests.support.shared import ROOT
from tests.support.waiting import wait_for
from tools.stack.network import LOOPBACK, answers, free_port
from tools.stack.process import Process
from whyred.runner.delivery.http import get_json

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
SECRET = "correct-horse-battery"


class Installation:
    def __init__(self, folder, requirement):
        self.folder, self.bin = folder, folder / "venv" / "bin"
        venv.create(folder / "venv", symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python"]
        subprocess.run([*pip, "install", "--no-compile", requirement, "pytest"], check=True)

    def run(self, program, *arguments, **variables):
        return subprocess.run(
            [self.bin / program, *arguments],
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )

    def listening(self, *arguments):
        address = f"{LOOPBACK}:{free_port()}"
        process = Process(
            [str(self.bin / "whyred"), *arguments, "--listen", address],
            self.folder / f"{arguments[0]}.log",
            ready=lambda: answers(f"http://{address}/readyz"),
            cwd=self.folder,
        )
        process.url = f"http://{address}"
        return process


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return clone(tmp_path_factory.mktemp("repository"))


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built by way of the source distribution, so that this is checked too."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "-o", folder, repository], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def plain(repository, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("plain"), f"git+{repository.as_uri()}")


@pytest.fixture(scope="module")
def with_worker(wheel, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("worker"), f"{wheel}[worker]")


@pytest.fixture(scope="module")
def plain_wheel(wheel, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("wheel"), wheel)


@pytest.fixture(
    params=["plain", "with_worker", pytest.param("plain_wheel", marks=pytest.mark.long)]
)
def installed(request):
    return request.getfixturevalue(request.param)


def write_events(installation):
    events = [result(time=time.time()), result(time=time.time(), test="u", outcome="fail")]
    (installation.folder / "events.ndjson").write_bytes(b"\n".join(lines(events)))
    return "events.ndjson"


def one_line(finished):
    assert finished.returncode == 1, finished.stderr
    (line,) = finished.stderr.splitlines()
    return line


def test_the_demo_shows_findings_and_takes_the_plugins_results(installed):
    (installed.folder / "test_one.py").write_text("def test_one():\n    assert True\n")
    with installed.listening("demo") as demo:
        wait_for(lambda: get_json(demo.url, "/api/v1/findings")["findings"], what="a finding")
        wait_for(lambda: answers(f"{demo.url}/"), what="the overview")
        assert answers(f"{demo.url}/runbook")
        tested = installed.run(
            "pytest", "test_one.py", "--whyred", demo.url, WHYRED_PROJECT="mine", WHYRED_WAIT="60"
        )
        assert tested.returncode == 0, tested.stdout
        wait_for(lambda: get_json(demo.url, "/api/v1/summary", {"project": "mine"})["results"] == 1)


def test_report_and_configs_find_their_files(installed):
    reported = installed.run(
        "whyred", "report", write_events(installed), "--json", "--html", "r.html"
    )
    assert json.loads(reported.stdout)["outcomes"] == {"pass": 1, "fail": 1}
    assert "<html" in (installed.folder / "r.html").read_text()
    assert installed.run("whyred", "configs", "configs").returncode == 0
    for path in [*ROOT.glob("prometheus/*.yml"), *ROOT.glob("grafana/dashboards/*.json")]:
        written = installed.folder / "configs" / path.relative_to(ROOT)
        assert written.read_bytes() == path.read_bytes()


def test_a_worker_counts_for_a_gateway_without_the_extra(
    plain, with_worker, kafka_servers, kafka_prefix
):
    settings = plain.folder / "kafka.toml"
    settings.write_text(f'[kafka]\nprefix = "{kafka_prefix}"\npartitions = 2')
    options = ("--kafka", kafka_servers, "--settings", str(settings))
    with with_worker.listening("worker", *options), plain.listening("serve", *options) as serve:
        sent = plain.run("whyred", "send", write_events(plain), "--to", serve.url)
        assert sent.returncode == 0, sent.stderr
        wait_for(lambda: get_json(serve.url, "/api/v1/summary", {"project": "p"})["results"] == 2)


def test_a_missing_extra_is_one_line(plain):
    assert "[worker]" in one_line(plain.run("whyred", "worker", "--kafka", f"{LOOPBACK}:1"))


@pytest.mark.parametrize(
    "command", ["worker --listen 0", "serve --listen 0", "rebuild", "dead-letters list"]
)
def test_no_broker_is_one_line(with_worker, command):
    nobody = f"{LOOPBACK}:{free_port()}"
    assert nobody in one_line(with_worker.run("whyred", *command.split(), "--kafka", nobody))


def test_a_wrong_token_is_one_line(plain):
    settings = plain.folder / "closed.toml"
    settings.write_text(f'[[tokens]]\nscope = "write"\nprojects = ["*"]\nsecret = "{SECRET}"')
    with plain.listening("serve", "--settings", str(settings)) as serve:
        for command in (["send", write_events(plain)], ["why", "1"], ["reset", "--host", "h"]):
            refused = plain.run("whyred", *command, WHYRED_URL=serve.url, WHYRED_TOKEN="wrong")
            assert "WHYRED_TOKEN" in one_line(refused)
