"""GitLab, where a pull request is a merge request and a comment is a note."""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

from whyred.actions.forges.codeowners import glob_pattern, words_of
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

_STATES = {"pending": "pending", "success": "success", "failure": "failed", "error": "failed"}
_LONGEST_LINK = 255
_SECTION = re.compile(r"\^?\[([^\]]+)\](?:\[\d+\])?(\s.*)?")


class GitLab(Forge):
    codeowners_paths = ("CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")

    @property
    def _project(self) -> str:
        return f"/projects/{quote(self.settings.repository, safe='')}"

    def _notes(self, thread: Thread) -> str:
        kind = "merge_requests" if thread.is_pull else "issues"
        return f"{self._project}/{kind}/{thread.number}/notes"

    async def _ask_user(self) -> str:
        return str((await self.api.get("/user"))["username"])

    async def open_pulls(self) -> list[PullRequest]:
        requests = self.api.each(f"{self._project}/merge_requests", state="opened")
        return [PullRequest(each["iid"], each["sha"]) async for each in requests if each["sha"]]

    async def open_pull(self, number: int) -> PullRequest | None:
        found = await unless_gone(self.api.get(f"{self._project}/merge_requests/{number}"))
        is_open = found and found["state"] == "opened" and found["sha"]
        return PullRequest(number, found["sha"]) if found and is_open else None

    async def _pipeline_of(self, pull: PullRequest) -> dict[str, str | int]:
        """Say which pipeline the status belongs to: the request's own, if that is of its head.

        Otherwise GitLab makes one. On the source branch it would replace the request's own, and
        our success could hide that one's failure.
        """
        request = await self.api.get(f"{self._project}/merge_requests/{pull.number}")
        own = request.get("head_pipeline")
        if own and (own["sha"], own["project_id"]) == (pull.head, request["project_id"]):
            return {"pipeline_id": own["id"]}
        return {"ref": f"refs/merge-requests/{pull.number}/head"}

    async def status(self, pull: PullRequest) -> CommitStatus | None:
        path = f"{self._project}/repository/commits/{pull.head}/statuses"
        statuses = self.api.each(
            path, name=self.settings.status_name, **await self._pipeline_of(pull)
        )
        last = max([each async for each in statuses], key=lambda each: each["id"], default=None)
        if not last:
            return None
        return CommitStatus(last["status"], last["description"] or "", last["target_url"] or "")

    def shows(self, found: CommitStatus, wanted: CommitStatus) -> bool:
        # It refuses to go from pending to pending.
        return found.state == wanted.state == "pending" or found == _as_stored(wanted)

    async def set_status(self, pull: PullRequest, status: CommitStatus) -> None:
        state, description, link = _as_stored(status)
        data = {"name": self.settings.status_name, "state": state, "description": description}
        more = await self._pipeline_of(pull) | ({"target_url": link} if link else {})
        await self.api.write("POST", f"{self._project}/statuses/{pull.head}", {**data, **more})

    async def comments(self, thread: Thread) -> list[ForgeComment]:
        return [
            ForgeComment(each["id"], each["author"]["username"].lower(), each["body"])
            async for each in self.api.each(self._notes(thread))
        ]

    async def add_comment(self, thread: Thread, body: str) -> None:
        await self.api.write("POST", self._notes(thread), {"body": body})

    async def edit_comment(self, thread: Thread, comment: int, body: str) -> None:
        await self.api.write("PUT", f"{self._notes(thread)}/{comment}", {"body": body})

    async def delete_comment(self, thread: Thread, comment: int) -> None:
        await self.api.write("DELETE", f"{self._notes(thread)}/{comment}")

    async def own_tickets(self) -> list[Ticket]:
        issues = self.api.each(f"{self._project}/issues", scope="created_by_me")
        return [_ticket(each) async for each in issues]

    async def file_ticket(self, title: str, body: str, labels: Sequence[str]) -> Ticket:
        data = {"title": title, "description": body, "labels": ",".join(labels)}
        return _ticket(await self.api.write("POST", f"{self._project}/issues", data))

    async def edit_ticket(
        self, number: int, title: str, body: str, state: TicketState | None
    ) -> None:
        event = {"state_event": "reopen" if state == "open" else "close"} if state else {}
        data = {"title": title, "description": body, **event}
        await self.api.write("PUT", f"{self._project}/issues/{number}", data)

    async def assign(self, number: int, login: str) -> bool:
        if not (users := await self.api.get("/users", username=login)):
            return False
        data = {"assignee_ids": [users[0]["id"]]}
        issue = await self.api.write("PUT", f"{self._project}/issues/{number}", data)
        return bool(issue.get("assignees"))

    async def read_file(self, path: str) -> str:
        address = f"{self._project}/repository/files/{quote(path, safe='')}"
        found = await self.api.get(address, ref="HEAD")
        return b64decode(found["content"]).decode("utf-8-sig", "replace")

    def parse_codeowners(self, text: str) -> OwnerFinder:
        """In each section the last match wins, unless a pattern with `!` matches."""
        sections: dict[str, list[_OwnerRule]] = defaultdict(list)
        name, usual = "", list[str]()
        for line in map(str.strip, text.splitlines()):
            if heading := _SECTION.fullmatch(line):
                name, usual = heading[1].lower(), words_of(heading[2] or "")
            elif not line.startswith("#") and (words := words_of(line)):
                pattern = _pattern(words[0].removeprefix("!"))
                sections[name].append(_OwnerRule(pattern, line[0] == "!", words[1:] or usual))
        return lambda path: [each for rules in sections.values() for each in _owners(rules, path)]

    def commit_url(self, commit: str) -> str:
        return f"{self.settings.url}/{self.settings.repository}/-/commit/{commit}"


class _OwnerRule(NamedTuple):
    pattern: re.Pattern[str]
    excludes: bool
    owners: list[str]


def _owners(rules: list[_OwnerRule], path: str) -> list[str]:
    matches = [rule for rule in rules if rule.pattern.fullmatch(path)]
    return matches[-1].owners if matches and not any(rule.excludes for rule in matches) else []


def _pattern(glob: str) -> re.Pattern[str]:
    start, end = "" if glob.startswith("/") else "(?:.*/)?", ".+" if glob.endswith("/") else ""
    # A last `**` is no more than `*` there.
    return re.compile(start + glob_pattern(re.sub(r"\*+$", "*", glob.lstrip("/"))) + end)


def _as_stored(status: CommitStatus) -> CommitStatus:
    link = status.link if len(status.link) <= _LONGEST_LINK else ""
    return CommitStatus(_STATES[status.state], status.description, link)


def _ticket(issue: Json) -> Ticket:
    created = issue["created_at"]
    closed = None if issue["state"] == "opened" else parse_time(issue["closed_at"] or created)
    body = issue["description"] or ""
    return Ticket(issue["iid"], issue["title"], body, parse_time(created), closed)
