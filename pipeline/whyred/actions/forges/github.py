"""GitHub, and GitHub Enterprise."""

import re
from base64 import b64decode
from collections.abc import AsyncIterator, Sequence
from typing import Any

from whyred.actions.forges.codeowners import glob_pattern, without_comment, words_of
from whyred.actions.forges.forge import (
    CommitStatus,
    Forge,
    ForgeComment,
    OwnerFinder,
    PullRequest,
    Thread,
    Ticket,
    TicketState,
    unless_gone,
)
from whyred.events.finding import Json
from whyred.events.times import parse_time

_STATES = {
    "open": {"state": "open"},
    "fixed": {"state": "closed", "state_reason": "completed"},
    "dropped": {"state": "closed", "state_reason": "not_planned"},
}


class GitHub(Forge):
    codeowners_paths: tuple[str, ...] = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")

    @property
    def _repo(self) -> str:
        return f"/repos/{self.settings.repository}"

    def _each(self, path: str, **query: str) -> AsyncIterator[Any]:
        return self.api.each(self._repo + path, **query)

    async def _ask_user(self) -> str:
        return str((await self.api.get("/user"))["login"])

    async def open_pulls(self) -> list[PullRequest]:
        pulls = self._each("/pulls", state="open")
        return [PullRequest(each["number"], each["head"]["sha"]) async for each in pulls]

    async def open_pull(self, number: int) -> PullRequest | None:
        pull = await unless_gone(self.api.get(f"{self._repo}/pulls/{number}"))
        return (
            PullRequest(number, pull["head"]["sha"]) if pull and pull["state"] == "open" else None
        )

    async def status(self, pull: PullRequest) -> CommitStatus | None:
        name, statuses = self.settings.status_name, self._each(f"/commits/{pull.head}/statuses")
        own = [each async for each in statuses if each["context"].lower() == name.lower()]
        if not (last := max(own, key=lambda each: each["id"], default=None)):
            return None
        state = last.get("state") or last["status"]  # the second is Gitea's name for it
        return CommitStatus(state, last["description"] or "", last["target_url"] or "")

    async def set_status(self, pull: PullRequest, status: CommitStatus) -> None:
        data = {
            "context": self.settings.status_name,
            "state": status.state,
            "description": status.description,
        }
        link = {"target_url": status.link} if status.link else {}
        await self.api.write("POST", f"{self._repo}/statuses/{pull.head}", data | link)

    async def comments(self, thread: Thread) -> list[ForgeComment]:
        return [
            ForgeComment(each["id"], _author(each), each.get("body") or "")
            async for each in self._each(f"/issues/{thread.number}/comments")
        ]

    async def add_comment(self, thread: Thread, body: str) -> None:
        await self.api.write(
            "POST", f"{self._repo}/issues/{thread.number}/comments", {"body": body}
        )

    async def edit_comment(self, thread: Thread, comment: int, body: str) -> None:
        await self.api.write("PATCH", f"{self._repo}/issues/comments/{comment}", {"body": body})

    async def delete_comment(self, thread: Thread, comment: int) -> None:
        await self.api.write("DELETE", f"{self._repo}/issues/comments/{comment}")

    async def own_tickets(self) -> list[Ticket]:
        user = await self.user()
        return [
            _ticket(each)
            async for each in self._each("/issues", state="all", **self._filed_by(user))
            if _author(each) == user and not each.get("pull_request")
        ]

    def _filed_by(self, user: str) -> dict[str, str]:
        return {"creator": user}

    async def file_ticket(self, title: str, body: str, labels: Sequence[str]) -> Ticket:
        data = {"title": title, "body": body, "labels": await self._labels(labels)}
        return _ticket(await self.api.write("POST", f"{self._repo}/issues", data))

    async def _labels(self, names: Sequence[str]) -> list[Any]:
        return list(names)

    async def edit_ticket(
        self, number: int, title: str, body: str, state: TicketState | None
    ) -> None:
        data = {"title": title, "body": body, **(self._state_keys(state) if state else {})}
        await self.api.write("PATCH", f"{self._repo}/issues/{number}", data)

    def _state_keys(self, state: TicketState) -> dict[str, str]:
        return _STATES[state]

    async def assign(self, number: int, login: str) -> bool:
        data = {"assignees": [login]}
        issue = await self.api.write("PATCH", f"{self._repo}/issues/{number}", data)
        return bool(issue.get("assignees"))

    async def read_file(self, path: str) -> str:
        found = await self.api.get(f"{self._repo}/contents/{path}")
        content = found.get("content") if isinstance(found, dict) else None
        return b64decode(content or "").decode("utf-8-sig", "replace")

    def parse_codeowners(self, text: str) -> OwnerFinder:
        """Patterns are those of .gitignore, without `!` and `[ ]`. The last match wins."""
        lines = (words_of(without_comment(line)) for line in text.splitlines())
        rules = [(_pattern(words[0]), words[1:]) for words in lines if words]
        return lambda path: next((own for rule, own in rules[::-1] if rule.fullmatch(path)), [])

    def commit_url(self, commit: str) -> str:
        return f"{self.settings.url}/{self.settings.repository}/commit/{commit}"


def _author(item: Json) -> str:
    return str((item["user"] or {}).get("login", "")).lower()


def _ticket(issue: Json) -> Ticket:
    created = issue["created_at"]
    closed = None if issue["state"] == "open" else parse_time(issue["closed_at"] or created)
    body = issue.get("body") or ""
    return Ticket(issue["number"], issue["title"], body, parse_time(created), closed)


def _pattern(glob: str) -> re.Pattern[str]:
    start = "" if "/" in glob.rstrip("/") else "(?:.*/)?"
    # Unlike in .gitignore, `docs/*` leaves out the folders in docs.
    end = "/.+" if glob.endswith("/") else "" if glob.endswith("/*") else "(?:/.+)?"
    return re.compile(start + glob_pattern(glob.strip("/")) + end)
