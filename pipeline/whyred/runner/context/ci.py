"""What each CI system's variables say about the job.

A reader returns fields of `Context`. Its `run` is the same in every step of one job, and differs
between the legs of a matrix and between a job and its re-run.
"""

import json
import os
import re
import socket
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import unquote

from whyred.runner.context.git import repository_name

# An unset variable reads as an empty string.
Variables = defaultdict[str, str]
Fields = dict[str, str]

_MERGE_QUEUE = re.compile(r"gh-readonly-queue/(?P<target>.+)/pr-(?P<change>\d+)-(?P<base>\w+)")


def _joined(*parts: str) -> str:
    return "/".join(part for part in parts if part)


def _leg(*marks: str) -> str:
    """Tells apart the legs of a matrix where the CI system gives them no name."""
    return f"{zlib.crc32(os.fsencode(_joined(*marks))):08x}"


def _github(env: Variables) -> Fields:
    repository, build = env["GITHUB_REPOSITORY"], env["GITHUB_RUN_ID"]
    attempt = env["GITHUB_RUN_ATTEMPT"] or "1"
    # A job in a container has no tracking id, but has a host name of its own.
    leg = _leg(env["RUNNER_NAME"], env["RUNNER_TRACKING_ID"] or socket.gethostname())
    server = env["GITHUB_SERVER_URL"] or "https://github.com"
    number, base = _github_pull_request(env["GITHUB_EVENT_PATH"])
    merge_ref = re.fullmatch(r"refs/pull/(\d+)/\w+", env["GITHUB_REF"])
    return {
        "project": repository,
        "run": _joined(build, attempt, env["GITHUB_JOB"], leg),
        "build": build,
        "job": env["GITHUB_JOB"],
        "url": f"{server}/{repository}/actions/runs/{build}/attempts/{attempt}",
        "host": env["RUNNER_NAME"],
        "commit": env["GITHUB_SHA"],
        "branch": env["GITHUB_HEAD_REF"] or env["GITHUB_REF_NAME"] or env["GITHUB_REF"],
        "change": merge_ref[1] if merge_ref else number,
        "target": env["GITHUB_BASE_REF"],
        "base": base,
    }


def _github_pull_request(event_file: str) -> tuple[str, str]:
    """The number and the base commit of the pull request that started the workflow, if one did."""
    try:
        pull_request = json.loads(Path(event_file).read_bytes())["pull_request"]
        return str(pull_request["number"]), str(pull_request["base"]["sha"])
    except (OSError, ValueError, LookupError, TypeError):
        return "", ""


def _gitlab(env: Variables) -> Fields:
    return {
        "project": env["CI_PROJECT_PATH"],
        "run": env["CI_JOB_ID"],
        "build": env["CI_PIPELINE_ID"],
        "job": env["CI_JOB_NAME"],
        "url": env["CI_JOB_URL"],
        "host": env["CI_RUNNER_DESCRIPTION"],
        "commit": env["CI_COMMIT_SHA"],
        "branch": env["CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"] or env["CI_COMMIT_REF_NAME"],
        "change": env["CI_MERGE_REQUEST_IID"] or env["CI_EXTERNAL_PULL_REQUEST_IID"],
        "target": env["CI_MERGE_REQUEST_TARGET_BRANCH_NAME"]
        or env["CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME"],
        # The first is set only when the pipeline tests the merged result.
        "base": env["CI_MERGE_REQUEST_TARGET_BRANCH_SHA"] or env["CI_MERGE_REQUEST_DIFF_BASE_SHA"],
    }


def _jenkins(env: Variables) -> Fields:
    build = _joined(env["JOB_NAME"], env["BUILD_NUMBER"])
    # A multibranch job's name ends in its branch.
    job = unquote(env["JOB_NAME"]).removesuffix("/" + env["BRANCH_NAME"])
    # Each `node` block of a Pipeline has a cookie of its own.
    cookie = env["JENKINS_NODE_COOKIE"]
    leg = _leg(cookie, env["NODE_NAME"], env["EXECUTOR_NUMBER"]) if cookie else ""
    git_branch = env["GIT_BRANCH"].removeprefix("refs/remotes/").removeprefix("origin/")
    return {
        "project": repository_name(env["GIT_URL"]) or job,
        "run": _joined(build, leg),
        "build": build,
        "job": job,
        "url": env["BUILD_URL"],
        "host": "" if env["NODE_NAME"] in ("built-in", "master") else env["NODE_NAME"],
        "commit": env["GIT_COMMIT"],
        "branch": env["CHANGE_BRANCH"] or env["BRANCH_NAME"] or git_branch,
        "change": env["CHANGE_ID"] or env["GERRIT_CHANGE_NUMBER"] or env["ghprbPullId"],
        "target": env["CHANGE_TARGET"] or env["GERRIT_BRANCH"] or env["ghprbTargetBranch"],
    }


def _buildkite(env: Variables) -> Fields:
    build_url, job_id = env["BUILDKITE_BUILD_URL"], env["BUILDKITE_JOB_ID"]
    pull_request, commit = env["BUILDKITE_PULL_REQUEST"], env["BUILDKITE_COMMIT"]
    return {
        "project": repository_name(env["BUILDKITE_REPO"]) or env["BUILDKITE_PIPELINE_SLUG"],
        "run": job_id,
        "build": _joined(env["BUILDKITE_PIPELINE_SLUG"], env["BUILDKITE_BUILD_NUMBER"]),
        "job": env["BUILDKITE_LABEL"] or env["BUILDKITE_STEP_KEY"],
        "url": f"{build_url}#{job_id}" if build_url else "",
        "host": env["BUILDKITE_AGENT_META_DATA_HOSTNAME"] or env["BUILDKITE_AGENT_NAME"],
        "commit": "" if commit == "HEAD" else commit,
        "branch": env["BUILDKITE_BRANCH"],
        "change": "" if pull_request == "false" else pull_request,
        "target": env["BUILDKITE_PULL_REQUEST_BASE_BRANCH"],
    }


def _circleci(env: Variables) -> Fields:
    return {
        "project": _joined(env["CIRCLE_PROJECT_USERNAME"], env["CIRCLE_PROJECT_REPONAME"]),
        "run": _joined(env["CIRCLE_BUILD_NUM"], env["CIRCLE_NODE_INDEX"]),
        "build": env["CIRCLE_WORKFLOW_ID"],
        "job": env["CIRCLE_JOB"],
        "url": env["CIRCLE_BUILD_URL"],
        "commit": env["CIRCLE_SHA1"],
        "branch": env["CIRCLE_BRANCH"] or env["CIRCLE_TAG"],
        "change": env["CIRCLE_PR_NUMBER"] or env["CIRCLE_PULL_REQUEST"].rpartition("/")[2],
    }


def _azure(env: Variables) -> Fields:
    build, job_id = env["BUILD_BUILDID"], env["SYSTEM_JOBID"]
    site = _joined(env["SYSTEM_COLLECTIONURI"].rstrip("/"), env["SYSTEM_TEAMPROJECTID"])
    return {
        "project": env["BUILD_REPOSITORY_NAME"],
        "run": _joined(build, job_id, env["SYSTEM_JOBATTEMPT"]),
        "build": build,
        "job": env["SYSTEM_JOBDISPLAYNAME"],
        "url": f"{site}/_build/results?buildId={build}&view=logs&j={job_id}" if site else "",
        "host": env["AGENT_MACHINENAME"],
        "commit": env["BUILD_SOURCEVERSION"],
        "branch": env["SYSTEM_PULLREQUEST_SOURCEBRANCH"] or env["BUILD_SOURCEBRANCH"],
        # A pull request on GitHub has both, and people know it by the first.
        "change": env["SYSTEM_PULLREQUEST_PULLREQUESTNUMBER"]
        or env["SYSTEM_PULLREQUEST_PULLREQUESTID"],
        "target": env["SYSTEM_PULLREQUEST_TARGETBRANCH"],
    }


# The system's name, the variables that each show that we run under it, and its reader.
_SYSTEMS: tuple[tuple[str, tuple[str, ...], Callable[[Variables], Fields]], ...] = (
    ("GitHub Actions", ("GITHUB_ACTIONS",), _github),
    ("GitLab CI", ("GITLAB_CI",), _gitlab),
    ("Buildkite", ("BUILDKITE",), _buildkite),
    ("CircleCI", ("CIRCLECI",), _circleci),
    ("Azure Pipelines", ("TF_BUILD",), _azure),
    ("Jenkins", ("JENKINS_URL", "JENKINS_SERVER_COOKIE"), _jenkins),
)


def read_ci(environ: Mapping[str, str]) -> Fields:
    """The fields that the CI system states, with its name as `ci`. Empty outside any."""
    env = defaultdict(str, environ)
    for name, signs, read in _SYSTEMS:
        if not any(env[sign] for sign in signs):
            continue
        fields = {"ci": name, **read(env)}
        for ref in fields.keys() & {"branch", "target"}:
            fields[ref] = fields[ref].removeprefix("refs/heads/")
        if entry := _MERGE_QUEUE.fullmatch(fields["branch"]):
            fields |= entry.groupdict()
        return {field: value for field, value in fields.items() if value}
    return {}
