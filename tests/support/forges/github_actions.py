"""GitHub's stand-in with workflow runs, and the webhook's deliveries about their jobs."""

import hashlib
import hmac
import io
import json
import subprocess
import tarfile
import tempfile
import zipfile
from itertools import count
from pathlib import Path

from aiohttp import web

from tests.support.forges.github import GitHubStandIn
from tests.support.forges.stand_in import refused
from tests.support.programs import require
from tools.stack import CACHE
from tools.stack.installers import one_at_a_time
from whyred.events.times import format_time

SECRET = "the-webhook-secret"
WEBHOOK = "/api/v1/github/webhook"
_EXAMPLES = "7.6.1"
_REPO = "/repos/{owner}/{repo}"


def webhook_examples(event):
    """GitHub's own, which npm's client fetches once into the cache."""
    path = CACHE / f"octokit-webhooks-examples-{_EXAMPLES}.json"
    if not path.exists():
        command = [require("npm"), "pack", "--silent", f"@octokit/webhooks-examples@{_EXAMPLES}"]
        with one_at_a_time(), tempfile.TemporaryDirectory(dir=CACHE) as folder:
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            with tarfile.open(next(Path(folder).glob("*.tgz"))) as archive:
                text = archive.extractfile("package/api.github.com/index.json").read()
            (partial := Path(folder) / "partial").write_bytes(text)
            partial.rename(path)
    return next(e["examples"] for e in json.loads(path.read_bytes()) if e["name"] == event)


def signed(body, event="workflow_job", secret=SECRET):
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    headers = {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Event": event}
    return headers | {"Content-Type": "application/json"}


def delivery(job, repository="acme/ops"):
    fields = {"action": job["status"], "workflow_job": job, "repository": {"full_name": repository}}
    return json.dumps(fields).encode()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def step_log(time, *lines):
    """A log in which an earlier step had an error that it was allowed."""
    earlier = ["##[group]Run ./optional", "##[endgroup]", "##[error]ValueError: allowed to fail"]
    own = ["##[group]Run ./setup", "env:", "  NOTE: error: none", "##[endgroup]", *lines]
    own += ["##[error]Process completed with exit code 1.", "Post job cleanup.", "fatal: no git"]
    stamps = [time - 9] * len(earlier) + [time] * len(own)
    pairs = zip(stamps, earlier + own, strict=True)
    return "".join(f"{format_time(int(at))[:19]}.0000000Z {line}\r\n" for at, line in pairs)


class ActionsStandIn(GitHubStandIn):
    """Downloads are redirected to another host name, which refuses a token."""

    def __init__(self):
        super().__init__()
        self.runs, self.jobs, self.artifacts, self.pulls = {}, [], [], []
        self.blobs, self.annotations, self.broken = {}, {}, set()
        self._ids = count(1000)
        for path, handler in {
            "/actions/runs": self._list_runs,
            "/actions/runs/{run_id}": self._get_run,
            "/actions/runs/{run_id}/attempts/{attempt_number}/jobs": self._list_jobs,
            "/actions/runs/{run_id}/artifacts": self._list_artifacts,
            "/actions/jobs/{job_id}/logs": self._redirect,
            "/actions/artifacts/{artifact_id}/{archive_format}": self._redirect,
            "/check-runs/{check_run_id}/annotations": self._list_annotations,
        }.items():
            self.route("GET", _REPO + path, handler)
        self.route("GET", _REPO + "/pulls", self._list_pulls)
        self.app.router.add_get("/blobs/{id}", self._blob)

    def add_run(self, time, branch="main", event="push", source="acme/ops", pull=None, **fields):
        number = next(self._ids)
        run = self.runs[number] = {
            "id": number,
            "event": "pull_request" if pull else event,
            "status": "completed",
            "head_branch": branch,
            "head_sha": f"{number:040}",
            "created_at": format_time(int(time)),
            "run_attempt": 1,
            "repository": {"full_name": self.repository},
            "head_repository": {"full_name": source},
        } | fields
        if pull:
            head = {
                "ref": branch,
                "sha": run["head_sha"],
                "label": f"{source.split('/')[0]}:{branch}",
            }
            self.pulls.append({"number": pull, "head": head, "base": {"ref": "main", "sha": "b"}})
        return run

    def add_job(
        self, run, name, runner, start, conclusion="success", step="Test", log=None, **more
    ):
        """It lasts a minute. `step` is the one that fails, or None if the runner is lost."""
        begun, ended = format_time(int(start)), format_time(int(start) + 60)
        steps = [{"name": step or "Test", "number": 1, "status": "completed", "started_at": begun}]
        job = {
            "id": (number := next(self._ids)),
            "run_id": run["id"],
            "run_attempt": run["run_attempt"],
            "name": name,
            "workflow_name": "CI",
            "head_sha": run["head_sha"],
            "html_url": f"https://github.example/acme/ops/actions/runs/{run['id']}/job/{number}",
            "status": "completed",
            "conclusion": conclusion,
            "created_at": begun,
            "started_at": begun,
            "completed_at": ended,
            "runner_name": runner,
            "labels": ["self-hosted", "Linux", "X64"],
            "steps": [each | {"conclusion": conclusion if step else None} for each in steps],
        } | more
        self.jobs.append(job)
        if log:
            self.blobs[number] = step_log(start, *log).encode()
        return job

    def add_artifact(self, run, name, time, content, **fields):
        number = next(self._ids)
        self.blobs[number] = content = content if isinstance(content, bytes) else zipped(content)
        artifact = {"id": number, "name": name, "size_in_bytes": len(content), "expired": False}
        artifact |= {"created_at": format_time(int(time)), "workflow_run": {"id": run["id"]}}
        self.artifacts.append(artifact | fields)
        return number

    def _list_runs(self, call):
        start, end = call.query["created"].split("..")
        runs = [run for run in self.runs.values() if start <= run["created_at"] <= end]
        runs.sort(key=lambda run: run["created_at"], reverse=True)
        reply = self.page(call, runs[:1000], "workflow_runs")
        reply.data["total_count"] = len(runs)
        return reply

    def _get_run(self, call):
        return self.runs.get(int(call.path["run_id"])) or refused(404, "Not Found")

    def _list_jobs(self, call):
        wanted = int(call.path["run_id"]), int(call.path["attempt_number"])
        if wanted[0] in self.broken:
            return refused(500, "Server Error")
        jobs = [job for job in self.jobs if (job["run_id"], job["run_attempt"]) == wanted]
        return self.page(call, jobs, "jobs")

    def _list_artifacts(self, call):
        own = [e for e in self.artifacts if e["workflow_run"]["id"] == int(call.path["run_id"])]
        return self.page(call, own, "artifacts")

    def _list_annotations(self, call):
        notes = self.annotations.get(int(call.path["check_run_id"]), [])
        return [{"annotation_level": level, "message": text} for level, text in notes]

    def _list_pulls(self, call):
        return [pull for pull in self.pulls if pull["head"]["label"] == call.query["head"]]

    def _redirect(self, call):
        number = call.path.get("job_id") or call.path["artifact_id"]
        address = f"{self.url.replace('127.0.0.1', 'localhost')}/blobs/{number}"
        return web.Response(status=302, headers={"Location": address})

    async def _blob(self, request):
        if "Authorization" in request.headers:
            self.violations.append("the token went to the blob storage")
        blob = self.blobs.get(int(request.match_info["id"]))
        return web.Response(body=blob, status=404 if blob is None else 200)
