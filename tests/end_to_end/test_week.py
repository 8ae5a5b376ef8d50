"""A week on real Gitea and a real Kubernetes API server, with a kill of whyred in the middle."""

import subprocess
import time
from itertools import count

import pytest

from tests.support.fleet import FLAKE, FULL_DISK, TESTS, one_run
from tests.support.forges.gitea import GiteaServer
from tests.support.kubernetes import Kubernetes
from tests.support.server import Server
from tests.support.waiting import wait_for
from tools.stack import WHYRED
from whyred.events.times import DAY, parse_time

pytestmark = pytest.mark.slow
HOSTS = [f"gpu-{n}" for n in range(8)]
RUNS_A_DAY = 48
BUG = "AssertionError: expected shape (2, 3), got (3, 2)"
# The week is played in about a minute, so its results are old when they arrive.
SETTINGS = """
[actions]
interval = "1s"

[[actions.forges]]
project = "p"
kind = "gitea"
url = "{repository.url}"
repository = "{repository.repository}"
token_env = "FORGE_TOKEN"
comments = true
statuses = true
tickets = true
settle = "1s"
max_lag = "8d"

[[actions.drains]]
project = "p"
way = "kubernetes"
kubeconfig = "{kubernetes.kubeconfig}"
max_age = "8d"
"""


class Week:
    """Mainline runs every half hour, on the nodes that are not cordoned."""

    def __init__(self, server, kubernetes):
        self.server, self.kubernetes = server, kubernetes
        self.now, self.sent, self._numbers = time.time() - 7 * DAY - 600, [], count()

    def day(self, *, flaky, sick=None):
        hosts = [each for each in HOSTS if each not in self.kubernetes.cordoned()]
        events = []
        for number in (next(self._numbers) for _ in range(RUNS_A_DAY)):
            host = hosts[number % len(hosts)]
            failures = {"t0": FLAKE} if flaky and number % 5 == 0 else {}
            if host == sick:
                failures = {f"t{n}": FULL_DISK for n in range(TESTS)}
            self.now += DAY / RUNS_A_DAY
            code = {"branch": "main", "commit": f"c{number // 4}"}
            events += one_run(f"main-{number}", failures, self.now, host, **code)
        self.send(events)

    def push(self, pull, head, failures):
        code = {"change": str(pull), "branch": "topic", "commit": head, "head": head}
        self.send(one_run(f"pull-{head}", failures, self.now, HOSTS[0], **code))

    def send(self, events):
        self.sent += events
        assert self.server.post(events).status == 202
        results = sum("test" in each for each in self.sent)
        wait_for(lambda: self.server.get("summary", project="p")["results"] == results)

    def let_actors_work(self):
        """Wait until each has begun a round after this moment, and has nothing left to do."""
        for _ in range(2):
            since = time.time()
            wait_for(lambda since=since: all(_is_idle(each, since) for each in self._actors()))

    def _actors(self):
        return self.server.get("actions", project="p")["actors"]


def _is_idle(actor, since):
    return actor["succeeded"] and parse_time(actor["succeeded"]) > since and not actor["planned"]


def test_a_week(tmp_path, monkeypatch):
    with GiteaServer(tmp_path / "gitea") as gitea, Kubernetes(tmp_path / "k8s") as kubernetes:
        repository = gitea.new_repository()
        repository.put_file("CODEOWNERS", "ops.* @alice\n")
        kubernetes.set_nodes(HOSTS)
        monkeypatch.setenv("FORGE_TOKEN", gitea.token)
        settings = SETTINGS.format(repository=repository, kubernetes=kubernetes)
        with Server(tmp_path / "server", settings=settings) as server:
            play(Week(server, kubernetes), repository)


def play(week, repository):
    server, kubernetes = week.server, week.kubernetes

    def states(head):
        return [each.state for each in repository.statuses(head)]

    def written():
        tickets = [(each.number, each.is_open) for each in repository.tickets()]
        comments = [each.id for each in repository.comments(bad)]
        return tickets, comments, states(broken), kubernetes.annotations("gpu-5")

    week.day(flaky=True)
    [ticket] = wait_for(repository.tickets, what="the flaky test's ticket")
    assert ticket.title == "Flaky test: ops::t0"
    assert wait_for(lambda: repository.tickets()[0].assignees, what="its owner") == ["alice"]

    week.day(flaky=True)
    (bad, broken), (good, sound) = repository.open_pull(), repository.open_pull()
    week.push(bad, broken, {"t7": BUG})
    week.push(good, sound, {"t0": FLAKE})
    wait_for(lambda: (states(broken)[-1:], states(sound)[-1:]) == (["failure"], ["success"]))
    [comment] = wait_for(lambda: repository.comments(bad))
    assert "t7" in comment.body and "expected shape" in comment.body

    week.day(flaky=True, sick="gpu-5")
    wait_for(lambda: kubernetes.cordoned() == ["gpu-5"], what="the cordon")
    week.let_actors_work()
    before = written()

    # After the kill, the runners' spools send everything again.
    server.kill()
    server.start()
    assert server.post(week.sent).status == 202
    week.let_actors_work()
    assert written() == before

    week.day(flaky=False)
    mended = repository.push(bad)
    week.push(bad, mended, {})
    wait_for(lambda: states(mended)[-1:] == ["success"], what="the green status")
    wait_for(lambda: "expected shape" not in repository.comments(bad)[0].body)

    week.day(flaky=False)
    week.let_actors_work()
    assert kubernetes.cordoned() == ["gpu-5"]
    reset = ["reset", "--to", server.url, "--host", "gpu-5", "--reason", "a new disk"]
    subprocess.run([*WHYRED, *reset], check=True)
    wait_for(lambda: not kubernetes.cordoned(), what="the node to come back")

    week.day(flaky=False)
    week.day(flaky=False)
    wait_for(lambda: not repository.tickets()[0].is_open, what="the ticket to close")
    week.let_actors_work()
    assert written() == ([(ticket.number, False)], [comment.id], ["failure"], {})
    assert (repository.comments(good), kubernetes.cordoned()) == ([], [])
    assert [each["host"] for each in server.get("drain")["probation"]] == ["gpu-5"]
