"""GitHub's routes for pull requests, statuses, comments, issues and files."""

from base64 import encodebytes

from tests.support.forges.github import GitHubStandIn
from tests.support.forges.repository import MemoryRepository, Status
from tests.support.forges.stand_in import Reply, refused
from whyred.events.times import format_time

_LONGEST_BODY, _LONGEST_TITLE, _LONGEST_DESCRIPTION = 65_536, 256, 140


class GitHubRepository(GitHubStandIn, MemoryRepository):
    def __init__(self):
        super().__init__()
        self.empty()
        for method, path, handler in (
            ("GET", "pulls", self._list_pulls),
            ("GET", "pulls/{pull_number}", self._get_pull),
            ("GET", "commits/{ref}/statuses", self._list_statuses),
            ("POST", "statuses/{sha}", self._post_status),
            ("PATCH", "issues/comments/{comment_id}", self._edit_comment),
            ("DELETE", "issues/comments/{comment_id}", self._delete_comment),
            ("GET", "issues/{issue_number}/comments", self._list_comments),
            ("POST", "issues/{issue_number}/comments", self._post_comment),
            ("GET", "issues", self._list_issues),
            ("POST", "issues", self._post_issue),
            ("PATCH", "issues/{issue_number}", self._edit_issue),
            ("GET", "contents/{path}", self._get_file),
        ):
            self.route(method, "/repos/{owner}/{repo}/" + path, handler)

    def _pull(self, number):
        state = "closed" if number in self.closed_pulls else "open"
        head, merge = {"sha": self.heads[number]}, "e" * 40
        return {"number": number, "state": state, "head": head, "base": {"sha": merge}}

    def _list_pulls(self, call):
        pulls = map(self._pull, reversed(self.heads))
        return self.page(call, [each for each in pulls if each["state"] == call.query["state"]])

    def _get_pull(self, call):
        number = int(call.path["pull_number"])
        return self._pull(number) if number in self.heads else refused(404, "Not Found")

    def _list_statuses(self, call):
        return self.page(
            call, [each["reply"] for each in self.posted.get(call.path["ref"], [])][::-1]
        )

    def _post_status(self, call):
        body = {"target_url": None, **call.body}
        assert len(body["description"]) <= _LONGEST_DESCRIPTION
        assert max(body["description"]) <= "\uffff"
        status = Status(body["state"], body["description"], body["target_url"] or "")
        reply = body | {"id": next(self.ids)}
        self.posted.setdefault(call.path["sha"], []).append({"status": status, "reply": reply})
        return Reply(reply, 201)

    def _list_comments(self, call):
        return self.page(call, list(map(_comment, self.comments(int(call.path["issue_number"])))))

    def _post_comment(self, call):
        added = self.comment(int(call.path["issue_number"]), call.body["body"], self.user)
        return Reply(_comment(added), 201)

    def _edit_comment(self, call):
        comment, _ = self.find_comment(call.path["comment_id"])
        if not comment:
            return refused(404, "Not Found")
        comment.body = call.body["body"]
        return _comment(comment)

    def _delete_comment(self, call):
        comment, thread = self.find_comment(call.path["comment_id"])
        if not comment:
            return refused(404, "Not Found")
        thread.remove(comment)
        return Reply(None, 204)

    def _list_issues(self, call):
        assert call.query["state"] == "all"
        own = [each for each in self.tickets() if each.author == call.query["creator"]]
        return self.page(call, list(map(_issue, reversed(own))))

    def _post_issue(self, call):
        title, body, labels = (call.body[key] for key in ("title", "body", "labels"))
        return Reply(_issue(self.file_ticket(title, body, self.user, labels)), 201)

    def _edit_issue(self, call):
        number, body = int(call.path["issue_number"]), call.body
        if body.get("assignees", ["alice"]) != ["alice"]:
            return refused(422, "Validation Failed")
        changes = {key: body[key] for key in ("title", "body", "assignees") if key in body}
        self.edit_ticket(number, body["state"] == "open" if "state" in body else None, **changes)
        return _issue(self.issues[number])

    def _get_file(self, call):
        if (text := self.files.get(call.path["path"])) is None:
            return refused(404, "Not Found")
        return {
            "type": "file",
            "encoding": "base64",
            "content": encodebytes(text.encode()).decode(),
        }


def _comment(comment):
    assert len(comment.body) <= _LONGEST_BODY
    return {"id": comment.id, "user": {"login": comment.author}, "body": comment.body}


def _issue(issue):
    assert len(issue.body) <= _LONGEST_BODY and len(issue.title) <= _LONGEST_TITLE
    return {
        "number": issue.number,
        "user": {"login": issue.author},
        "title": issue.title,
        "body": issue.body,
        "state": "open" if issue.is_open else "closed",
        "assignees": [{"login": each} for each in issue.assignees],
        "created_at": format_time(int(issue.created)),
        "closed_at": issue.closed and format_time(int(issue.closed)),
    }
