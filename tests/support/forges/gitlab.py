"""A stand-in for GitLab.

The tests cannot fetch GitLab's OpenAPI description, so it is held to the short one below. That was
written for these tests, and has only the routes and keys that whyred uses.
"""

import re
import time
from base64 import b64encode

from tests.support.forges.description import Description
from tests.support.forges.repository import MemoryRepository, Status
from tests.support.forges.stand_in import Reply, StandIn, refused
from whyred.events.times import format_time

_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_MAYBE, _SHORT = _TEXT | {"nullable": True}, _TEXT | {"maxLength": 255}
_LONG = _TEXT | {"maxLength": 1_000_000}
_PAGED = {"page": _NUMBER, "per_page": _NUMBER | {"maximum": 100}}
_PROJECT_ID, _FORK_ID = 7, 8


def _object(*required, **keys):
    return {"type": "object", "properties": keys} | (
        {"required": list(required)} if required else {}
    )


def _list(item):
    return {"type": "array", "items": item}


def _one_of(*values):
    return _TEXT | {"enum": list(values)}


_USER = _object(id=_NUMBER, username=_TEXT)
_STATE = _one_of("pending", "running", "success", "failed", "canceled", "skipped")
_REQUEST_KEYS = {
    "iid": _NUMBER,
    "project_id": _NUMBER,
    "sha": _MAYBE,
    "state": _one_of("opened", "closed", "locked", "merged"),
}
_PIPELINE = _object(id=_NUMBER, project_id=_NUMBER, sha=_TEXT) | {"nullable": True}
_STATUS = _object(id=_NUMBER, name=_TEXT, status=_STATE, description=_MAYBE, target_url=_MAYBE)
_NEW_STATUS = _object(
    "state",
    state=_STATE,
    name=_TEXT,
    description=_SHORT,
    target_url=_SHORT,
    ref=_SHORT,
    pipeline_id=_NUMBER,
)
_NOTE, _NEW_NOTE = _object(id=_NUMBER, author=_USER, body=_TEXT), _object("body", body=_LONG)
_ISSUE = _object(
    iid=_NUMBER,
    title=_TEXT,
    description=_MAYBE,
    state=_one_of("opened", "closed"),
    assignees=_list(_USER),
    created_at=_TEXT,
    closed_at=_MAYBE,
)
_ISSUE_KEYS = {
    "title": _SHORT,
    "description": _LONG,
    "labels": _TEXT,
    "assignee_ids": _list(_NUMBER),
}
_PROJECT = "/projects/{id}"
_NOTES = _PROJECT + "/{kind}/{iid}/notes"
# The method, the path, the handler, the query or the body, and the reply.
_ROUTES = [
    ("GET", "/user", "_get_user", {}, _USER),
    ("GET", "/users", "_find_user", {"username": _TEXT}, _list(_USER)),
    (
        "GET",
        _PROJECT + "/merge_requests",
        "_list_pulls",
        {"state": _REQUEST_KEYS["state"], **_PAGED},
        _list(_object(**_REQUEST_KEYS)),
    ),
    (
        "GET",
        _PROJECT + "/merge_requests/{iid}",
        "_get_pull",
        {},
        _object(head_pipeline=_PIPELINE, **_REQUEST_KEYS),
    ),
    (
        "GET",
        _PROJECT + "/repository/commits/{sha}/statuses",
        "_list_statuses",
        {"name": _TEXT, "ref": _TEXT, "pipeline_id": _NUMBER, **_PAGED},
        _list(_STATUS),
    ),
    ("POST", _PROJECT + "/statuses/{sha}", "_post_status", _NEW_STATUS, _STATUS),
    ("GET", _NOTES, "_list_notes", _PAGED, _list(_NOTE)),
    ("POST", _NOTES, "_post_note", _NEW_NOTE, _NOTE),
    ("PUT", _NOTES + "/{note_id}", "_edit_note", _NEW_NOTE, _NOTE),
    ("DELETE", _NOTES + "/{note_id}", "_delete_note", {}, None),
    (
        "GET",
        _PROJECT + "/issues",
        "_list_issues",
        {"scope": _one_of("created_by_me", "assigned_to_me", "all"), **_PAGED},
        _list(_ISSUE),
    ),
    ("POST", _PROJECT + "/issues", "_post_issue", _object("title", **_ISSUE_KEYS), _ISSUE),
    (
        "PUT",
        _PROJECT + "/issues/{iid}",
        "_edit_issue",
        _object(state_event=_one_of("close", "reopen"), **_ISSUE_KEYS),
        _ISSUE,
    ),
    (
        "GET",
        _PROJECT + "/repository/files/{file_path}",
        "_get_file",
        {"ref": _TEXT},
        _object(encoding=_one_of("base64"), content=_TEXT),
    ),
]
_USERS = {"alice": 1, "outsider": 2}
_IN_GITHUBS_WORDS = {"failed": "failure"}


def _description():
    paths = {}
    for method, path, _, given, reply in _ROUTES:
        status = {"POST": "201", "DELETE": "204"}.get(method, "200")
        operation = {"responses": {status: {"content": {"application/json": {"schema": reply}}}}}
        if method in ("POST", "PUT"):
            content = {"application/json": {"schema": given}}
            operation["requestBody"] = {"required": True, "content": content}
        else:
            operation["parameters"] = [
                {"in": "query", "name": n, "schema": given[n]} for n in given
            ]
        paths.setdefault(path, {})[method.lower()] = operation
    return Description({"paths": paths})


class GitLabStandIn(StandIn, MemoryRepository):
    """The pipeline of a request in `from_forks` is in the fork's project."""

    kind, api_path = "gitlab", "/api/v4"

    def __init__(self):
        super().__init__(_description())
        self.empty()
        self.from_forks = set()
        for method, path, handler, _, _ in _ROUTES:
            self.route(method, path, getattr(self, handler))

    def limit_rate(self, seconds):
        headers = {"ratelimit_remaining": 0, "ratelimit_reset": int(time.time()) + seconds}
        self.fail(lambda: refused(429, "Retry later", retry_after=seconds, **headers))

    def limit_writes(self):
        message = {"error": "This endpoint has been requested too many times. Try again later."}
        self.fail(lambda: refused(429, message), method="POST")

    def _get_user(self, call):
        return {"username": self.user}

    def _find_user(self, call):
        return [{"id": _USERS[name]} for name in _USERS if name == call.query["username"]]

    def _pull(self, number):
        state = "merged" if number in self.closed_pulls else "opened"
        return {"iid": number, "project_id": _PROJECT_ID, "sha": self.heads[number], "state": state}

    def _list_pulls(self, call):
        assert call.path["id"] == self.repository
        pulls = map(self._pull, reversed(self.heads))
        return self.page(call, [each for each in pulls if each["state"] == call.query["state"]])

    def _get_pull(self, call):
        if (number := int(call.path["iid"])) not in self.heads:
            return refused(404, "404 Not found")
        project = _FORK_ID if number in self.from_forks else _PROJECT_ID
        pipeline = {"id": number, "project_id": project, "sha": self.heads[number]}
        return self._pull(number) | {"head_pipeline": pipeline}

    def _list_statuses(self, call):
        latest = self.posted.get(call.path["sha"], [])[-1:]
        return self.page(call, [each["reply"] for each in latest])

    def _post_status(self, call):
        body, posted = call.body, self.posted.setdefault(call.path["sha"], [])
        if "ref" not in body and body.get("pipeline_id") not in self.heads.keys() - self.from_forks:
            return refused(404, "404 References for commit Not Found")
        if posted and posted[-1]["status"].state == body["state"] == "pending":
            return refused(400, "Cannot transition status via :enqueue from :pending")
        state, link = _IN_GITHUBS_WORDS.get(body["state"], body["state"]), body.get("target_url")
        reply = {"id": next(self.ids), "status": body["state"], "target_url": link}
        reply |= {"name": body["name"], "description": body["description"]}
        status = Status(state, body["description"], link or "")
        posted.append({"status": status, "reply": reply, "body": body})
        return Reply(reply, 201)

    def _number(self, call):
        number = int(call.path["iid"])
        assert number in {"merge_requests": self.heads, "issues": self.issues}[call.path["kind"]]
        return number

    def _list_notes(self, call):
        return self.page(call, list(map(_note, reversed(self.comments(self._number(call))))))

    def _post_note(self, call):
        body = _without_actions(call.body["body"])
        return Reply(_note(self.comment(self._number(call), body, self.user)), 201)

    def _edit_note(self, call):
        comment, _ = self.find_comment(call.path["note_id"])
        if not comment:
            return refused(404, "404 Not found")
        comment.body = _without_actions(call.body["body"])
        return _note(comment)

    def _delete_note(self, call):
        comment, thread = self.find_comment(call.path["note_id"])
        if not comment:
            return refused(404, "404 Not found")
        thread.remove(comment)
        return Reply(None, 204)

    def _list_issues(self, call):
        assert call.query["scope"] == "created_by_me"
        own = [each for each in self.tickets() if each.author == self.user]
        return self.page(call, list(map(_issue, reversed(own))))

    def _post_issue(self, call):
        body, labels = _without_actions(call.body["description"]), call.body["labels"].split(",")
        issue = self.file_ticket(call.body["title"], body, self.user, filter(None, labels))
        return Reply(_issue(issue), 201)

    def _edit_issue(self, call):
        number, body = int(call.path["iid"]), call.body
        # It drops an assignee who cannot see the project, and says nothing.
        if body.get("assignee_ids") == [_USERS["alice"]]:
            self.edit_ticket(number, assignees=["alice"])
        if "title" in body:
            self.edit_ticket(
                number, title=body["title"], body=_without_actions(body["description"])
            )
        if "state_event" in body:
            self.edit_ticket(number, body["state_event"] == "reopen")
        return _issue(self.issues[number])

    def _get_file(self, call):
        if (text := self.files.get(call.path["file_path"])) is None:
            return refused(404, "404 File Not Found")
        return {"encoding": "base64", "content": b64encode(text.encode()).decode()}


def _without_actions(body):
    assert not re.search(r"^\s*/", body, re.MULTILINE), "GitLab would run a quick action"
    return body.rstrip()


def _note(comment):
    return {"id": comment.id, "author": {"username": comment.author}, "body": comment.body}


def _issue(issue):
    return {
        "iid": issue.number,
        "title": issue.title,
        "description": issue.body,
        "state": "opened" if issue.is_open else "closed",
        "assignees": [{"username": each} for each in issue.assignees],
        "created_at": format_time(issue.created),
        "closed_at": issue.closed and format_time(issue.closed),
    }
