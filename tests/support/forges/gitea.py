"""Real Gitea on loopback, and repositories in it."""

import json
import os
import subprocess
import urllib.request
from base64 import b64encode
from itertools import count

from tests.support.forges.repository import Comment, Issue, Status
from tests.support.programs import require
from tests.support.waiting import wait_for
from tools.stack.network import LOOPBACK, answers, free_port
from tools.stack.process import Process

BOT = "whyred-bot"
# The least that the manual asks for.
_BOT_SCOPES = ["read:user", "write:issue", "write:repository"]
_PASSWORD = "only-for-tests"
_SETTINGS = """\
WORK_PATH = {folder}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = http://{host}:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$32
[api]
MAX_RESPONSE_ITEMS = {page_size}
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class GiteaServer(Process):
    """Use it in a `with` block. `token` is the bot's, and `new_repository` gives a place to act.

    `acme` owns the repositories, `alice` and the bot may write to them, and `outsider` may read.
    """

    def __init__(self, folder, page_size=50):
        folder.mkdir(parents=True, exist_ok=True)
        program, port, settings = require("gitea"), free_port(), folder / "app.ini"
        values = {"folder": folder, "host": LOOPBACK, "port": port, "page_size": page_size}
        settings.write_text(_SETTINGS.format(**values))
        self.url, self._names = f"http://{LOOPBACK}:{port}", count(1)
        self._program = [program, "--config", settings]
        env = {"PATH": f"{os.environ['PATH']}{os.pathsep}{program.parent}", "HOME": str(folder)}
        super().__init__(
            [*self._program, "web"],
            folder / "gitea.log",
            ready=lambda: answers(f"{self.url}/api/v1/version"),
            env=env,
        )

    def __enter__(self):
        self.start()
        admin = ["--admin", "--username", "acme", "--email", "acme@example.com"]
        admin += ["--password", _PASSWORD, "--must-change-password=false"]
        command = [*self._program, "admin", "user", "create", *admin]
        subprocess.run(command, env=os.environ | self.env, check=True, capture_output=True)
        for name in (BOT, "alice", "outsider"):
            user = {"username": name, "email": f"{name}@example.com", "password": _PASSWORD}
            self.call("POST", "/admin/users", user | {"must_change_password": False})
        wanted = {"name": "whyred", "scopes": _BOT_SCOPES}
        self.token = self.call("POST", f"/users/{BOT}/tokens", wanted, BOT)["sha1"]
        return self

    def call(self, method, path, data=None, user="acme"):
        login = b64encode(f"{user}:{_PASSWORD}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        body = None if data is None else json.dumps(data).encode()
        request = urllib.request.Request(f"{self.url}/api/v1{path}", body, headers, method=method)
        with _direct.open(request) as response:
            return json.loads(response.read() or "null")

    def each(self, path, user="acme"):
        pages = (self.call("GET", f"{path}&limit=50&page={n}", user=user) for n in count(1))
        return [item for page in iter(pages.__next__, []) for item in page]

    def page(self, path):
        """A web page, as a visitor gets it."""
        with _direct.open(self.url + path) as response:
            return response.read().decode()

    def new_repository(self):
        return GiteaRepository(self, f"ops{next(self._names)}")


class GiteaRepository:
    """It has the methods of `MemoryRepository`. People's actions are `alice`'s."""

    kind, user = "gitea", BOT

    def __init__(self, server, name):
        self.server, self.url, self.token = server, server.url, server.token
        self.repository, self._names, self._branches = f"acme/{name}", count(1), {}
        self._has_commits = False
        server.call("POST", "/user/repos", {"name": name, "default_branch": "main"})
        for user in (BOT, "alice"):
            self.call("PUT", f"/collaborators/{user}", {"permission": "write"}, "acme")

    def call(self, method, path, data=None, user="alice"):
        return self.server.call(method, f"/repos/{self.repository}{path}", data, user)

    def put_file(self, path, text, **branches):
        """Returns the commit."""
        data = {"content": b64encode(text.encode()).decode(), **branches}
        self._has_commits = True
        return self.call("POST", f"/contents/{path}", data)["commit"]["sha"]

    def open_pull(self):
        if not self._has_commits:
            self.put_file("README", "ops")
        branch = f"topic-{next(self._names)}"
        head = self.put_file(branch, "a change", branch="main", new_branch=branch)
        number = self.call("POST", "/pulls", {"base": "main", "head": branch, "title": branch})[
            "number"
        ]
        self._branches[number] = branch
        return number, head

    def push(self, number):
        head = self.put_file(f"fix-{next(self._names)}", "a fix", branch=self._branches[number])
        wait_for(lambda: self.call("GET", f"/pulls/{number}")["head"]["sha"] == head)
        return head

    def close_pull(self, number):
        self.call("PATCH", f"/pulls/{number}", {"state": "closed"})

    def comments(self, number):
        found = self.call("GET", f"/issues/{number}/comments")
        return [Comment(each["id"], each["user"]["login"], each["body"]) for each in found]

    def comment(self, number, body, author="alice"):
        self.call("POST", f"/issues/{number}/comments", {"body": body}, author)

    def statuses(self, commit):
        found = self.server.each(f"/repos/{self.repository}/commits/{commit}/statuses?sort=oldest")
        found.sort(key=lambda each: each["id"])
        return [Status(each["status"], each["description"], each["target_url"]) for each in found]

    def tickets(self):
        found = self.server.each(f"/repos/{self.repository}/issues?state=all&type=issues")
        return [
            Issue(
                each["number"],
                each["user"]["login"],
                each["title"],
                each["body"],
                [label["name"] for label in each["labels"]],
                each["state"] == "open",
                [user["login"] for user in each["assignees"] or ()],
            )
            for each in sorted(found, key=lambda each: each["number"])
        ]

    def file_ticket(self, title, body, author="alice"):
        self.call("POST", "/issues", {"title": title, "body": body}, author)

    def edit_ticket(self, number, is_open=None, labels=None, **changes):
        state = {} if is_open is None else {"state": "open" if is_open else "closed"}
        self.call("PATCH", f"/issues/{number}", changes | state)
        if labels is not None:
            self.call("PUT", f"/issues/{number}/labels", {"labels": labels})
