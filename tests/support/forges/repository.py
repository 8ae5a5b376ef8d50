"""A repository in memory, and what people do to it. Real Gitea's has the same methods."""

import hashlib
import time
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple


class Status(NamedTuple):
    """`state` is in GitHub's words."""

    state: str
    description: str
    link: str


@dataclass
class Comment:
    id: int
    author: str
    body: str


@dataclass
class Issue:
    number: int
    author: str
    title: str
    body: str
    labels: list
    is_open: bool = True
    assignees: list = field(default_factory=list)
    created: float = field(default_factory=time.time)
    closed: float | None = None

    def set_open(self, is_open):
        self.is_open, self.closed = is_open, None if is_open else time.time()


class MemoryRepository:
    """`alice` may be assigned, and `outsider` may not."""

    def empty(self):
        self.heads, self.closed_pulls, self.issues, self.files = {}, set(), {}, {}
        self.threads, self.posted, self.ids = {}, {}, count(1)

    def open_pull(self):
        number = next(self.ids)
        return number, self.push(number)

    def push(self, number):
        self.heads[number] = hashlib.sha1(str(next(self.ids)).encode()).hexdigest()
        return self.heads[number]

    def close_pull(self, number):
        self.closed_pulls.add(number)

    def comments(self, number):
        return self.threads.setdefault(number, [])

    def comment(self, number, body, author="alice"):
        self.comments(number).append(comment := Comment(next(self.ids), author, body))
        return comment

    def statuses(self, commit):
        """All that were posted, oldest first."""
        return [each["status"] for each in self.posted.get(commit, [])]

    def tickets(self):
        return list(self.issues.values())

    def file_ticket(self, title, body, author="alice", labels=()):
        number = next(self.ids)
        self.issues[number] = Issue(number, author, title, body, list(labels))
        return self.issues[number]

    def edit_ticket(self, number, is_open=None, **changes):
        vars(self.issues[number]).update(changes)
        if is_open is not None:
            self.issues[number].set_open(is_open)

    def put_file(self, path, text):
        self.files[path] = text

    def find_comment(self, comment_id):
        """Return it and its thread, or two Nones."""
        pairs = ((each, thread) for thread in self.threads.values() for each in thread)
        return next((pair for pair in pairs if pair[0].id == int(comment_id)), (None, None))
