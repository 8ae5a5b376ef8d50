"""The actors in a real `whyred serve`."""

import pytest

from tests.support.fleet import of_change, troubled_history
from tests.support.server import Server
from tests.support.waiting import wait_for
from tools.stack import StackError

pytestmark = pytest.mark.slow
SETTINGS = """
[actions]
interval = "1s"
[[actions.forges]]
project = "p"
kind = "github"
url = "{url}"
repository = "acme/ops"
token_env = "FORGE_TOKEN"
comments = true
statuses = true
tickets = true
settle = "1s"
"""


def test_the_server_acts_and_never_logs_the_token(site, tmp_path):
    number, head = site.open_pull()
    red = [each | {"head": head} for each in of_change(str(number), "pr", {"t5": "Error: no"})]
    site.limit_rate(0)
    with Server(tmp_path, settings=SETTINGS.format(url=site.url)) as server:
        server.post(troubled_history() + red)
        wait_for(lambda: site.comments(number) and site.statuses(head) and site.tickets())
        names = [actor["name"] for actor in server.get("actions")["actors"]]
    assert names == ["comments and statuses in acme/ops", "tickets in acme/ops"]
    assert site.tickets()[0].title == "Flaky test: ops::t0"
    assert "rate limit" in server.output() and site.token not in server.output()


def test_a_missing_token_stops_the_start(tmp_path):
    server = Server(tmp_path, settings=SETTINGS.format(url="http://127.0.0.1"))
    with pytest.raises(StackError, match="the variable FORGE_TOKEN holds no token for acme/ops"):
        server.start()
    assert "Traceback" not in server.output()
