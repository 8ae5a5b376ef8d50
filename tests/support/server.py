"""`whyred serve` as a real process, and plain HTTP calls to it."""

import json
import urllib.error
import urllib.parse
import urllib.request
from typing import NamedTuple

from tools.stack import WHYRED
from tools.stack.network import LOOPBACK, answers, free_port
from tools.stack.process import Process

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Answer(NamedTuple):
    status: int
    text: str
    headers: dict

    @property
    def json(self):
        return json.loads(self.text)


class Server(Process):
    """Use it in a `with` block. Its data, log and settings are under `folder`."""

    def __init__(self, folder, *arguments, settings="", token=None, port=None, program=WHYRED):
        folder.mkdir(parents=True, exist_ok=True)
        address = f"{LOOPBACK}:{port or free_port()}"
        self.url, self.token, self.data = f"http://{address}", token, folder / "data"
        (folder / "settings.toml").write_text(settings)
        command = [*program, "serve", "--listen", address, "--data", str(self.data)]
        command += ["--settings", str(folder / "settings.toml"), *arguments]
        super().__init__(command, folder / "serve.log", ready=lambda: answers(f"{self.url}/readyz"))

    def request(self, path, body=None, headers=None, **query):
        url = f"{self.url}{path}?{urllib.parse.urlencode(query)}"
        login = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        try:
            response = _direct.open(urllib.request.Request(url, body, login | (headers or {})))
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Answer(response.status, response.read().decode(), dict(response.headers))

    def get(self, question, **query):
        """The JSON of `GET /api/v1/QUESTION`, which must succeed."""
        answer = self.request(f"/api/v1/{question}", **query)
        assert answer.status == 200, answer.text
        return answer.json

    def post(self, events):
        """Send events given as dictionaries."""
        return self.request("/api/v1/events", "\n".join(map(json.dumps, events)).encode())
