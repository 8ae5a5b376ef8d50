"""What each CI system's variables say about the job.

A reader returns fields of `Context`. Its `run` is the same in every step of one job, and differs
between the legs of a matrix and between a job and its re-run.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from urllib.parse import unquote

from whyred.runner.context import github
from whyred.runner.context.fields import Fields, Variables, digest, joined, with_leg
from whyred.runner.context.git import repository_name

# A build that someone starts by hand on a change's own ref has no other sign of the change.
_PULL_REF = re.compile(r"(?:refs/)?(?:pull|merge-requests)/(\d+)(?:/\w+)?")
MERGE_QUEUE = re.compile(r"gh-readonly-queue/(?P<target>.+)/pr-(?P<change>\d+)-(?P<base>\w+)")


def _plus_one(number: str) -> str:
    return str(int(number) + 1) if number.isdecimal() else ""


def _shard(job: str, index: str, total: str) -> str:
    """Name one of a job's parallel copies as GitLab does. `index` counts from 0."""
    return f"{job} {_plus_one(index)}/{total}" if total not in ("", "1") else job


def _gitlab(env: Variables) -> Fields:
    return {
        "project": env["CI_PROJECT_PATH"],
        "run": env["CI_JOB_ID"],
        "build": env["CI_PIPELINE_ID"],
        "job": env["CI_JOB_NAME"],
        # A job that is run again gets a higher id.
        "job_attempt": env["CI_JOB_ID"],
        "url": env["CI_JOB_URL"],
        "host": env["CI_RUNNER_DESCRIPTION"],
        "commit": env["CI_COMMIT_SHA"],
        "head": env["CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"],
        "branch": env["CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"] or env["CI_COMMIT_REF_NAME"],
        "change": env["CI_MERGE_REQUEST_IID"] or env["CI_EXTERNAL_PULL_REQUEST_IID"],
        "target": env["CI_MERGE_REQUEST_TARGET_BRANCH_NAME"]
        or env["CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME"],
        # The first is set only when the pipeline tests the merged result.
        "base": env["CI_MERGE_REQUEST_TARGET_BRANCH_SHA"] or env["CI_MERGE_REQUEST_DIFF_BASE_SHA"],
    }


def _jenkins(env: Variables) -> Fields:
    def first(*names: str) -> str:
        return next(filter(None, (env[name] for name in names)), "")

    build = joined(env["JOB_NAME"], env["BUILD_NUMBER"])
    # A multibranch job's name ends in its branch.
    job = unquote(env["JOB_NAME"]).removesuffix("/" + env["BRANCH_NAME"])
    # Each `node` block of a Pipeline has a cookie of its own.
    cookie = env["JENKINS_NODE_COOKIE"]
    node = joined(build, digest(cookie, env["NODE_NAME"], env["EXECUTOR_NUMBER"]) if cookie else "")
    # Parallel stages may share one. Jenkins's own stages, such as that of `post`, run no tests.
    stage = "" if env["STAGE_NAME"].startswith("Declarative: ") else env["STAGE_NAME"]
    git_branch = env["GIT_BRANCH"].removeprefix("refs/remotes/").removeprefix("origin/")
    return {
        "project": repository_name(env["GIT_URL"]) or job,
        "run": f"{node}.{digest(stage)}" if stage else node,
        "earlier_runs": f"{node}.",
        "build": build,
        "job": with_leg(job, stage),
        "job_attempt": "1",
        "url": env["BUILD_URL"],
        "host": "" if env["NODE_NAME"] in ("built-in", "master") else env["NODE_NAME"],
        "commit": env["GIT_COMMIT"],
        "branch": env["CHANGE_BRANCH"] or env["BRANCH_NAME"] or git_branch,
        # From a multibranch project, or the plugins for Gerrit, GitHub and GitLab.
        "change": first(
            "CHANGE_ID", "GERRIT_CHANGE_NUMBER", "ghprbPullId", "gitlabMergeRequestIid"
        ),
        "target": first(
            "CHANGE_TARGET", "GERRIT_BRANCH", "ghprbTargetBranch", "gitlabTargetBranch"
        ),
        "head": first(
            "GERRIT_PATCHSET_REVISION", "ghprbActualCommit", "gitlabMergeRequestLastCommit"
        ),
    }


def _buildkite(env: Variables) -> Fields:
    build_url, job_id = env["BUILDKITE_BUILD_URL"], env["BUILDKITE_JOB_ID"]
    pull_request, commit = env["BUILDKITE_PULL_REQUEST"], env["BUILDKITE_COMMIT"]
    label = env["BUILDKITE_LABEL"] or env["BUILDKITE_STEP_KEY"]
    return {
        "project": repository_name(env["BUILDKITE_REPO"]) or env["BUILDKITE_PIPELINE_SLUG"],
        "run": job_id,
        "build": joined(env["BUILDKITE_PIPELINE_SLUG"], env["BUILDKITE_BUILD_NUMBER"]),
        "job": _shard(label, env["BUILDKITE_PARALLEL_JOB"], env["BUILDKITE_PARALLEL_JOB_COUNT"]),
        "job_attempt": _plus_one(env["BUILDKITE_RETRY_COUNT"]),
        "head": env["BUILDKITE_PULL_REQUEST_HEAD_COMMIT"],
        "url": f"{build_url}#{job_id}" if build_url else "",
        "host": env["BUILDKITE_AGENT_META_DATA_HOSTNAME"] or env["BUILDKITE_AGENT_NAME"],
        "commit": "" if commit == "HEAD" else commit,
        "branch": env["BUILDKITE_BRANCH"],
        "change": "" if pull_request == "false" else pull_request,
        "target": env["BUILDKITE_PULL_REQUEST_BASE_BRANCH"],
    }


def _circleci(env: Variables) -> Fields:
    return {
        "project": joined(env["CIRCLE_PROJECT_USERNAME"], env["CIRCLE_PROJECT_REPONAME"]),
        "run": joined(env["CIRCLE_BUILD_NUM"], env["CIRCLE_NODE_INDEX"]),
        "build": env["CIRCLE_WORKFLOW_ID"],
        "job": _shard(env["CIRCLE_JOB"], env["CIRCLE_NODE_INDEX"], env["CIRCLE_NODE_TOTAL"]),
        # A workflow that is run again gets a new id.
        "job_attempt": "1",
        "url": env["CIRCLE_BUILD_URL"],
        "commit": env["CIRCLE_SHA1"],
        "branch": env["CIRCLE_BRANCH"] or env["CIRCLE_TAG"],
        "change": env["CIRCLE_PR_NUMBER"] or env["CIRCLE_PULL_REQUEST"].rpartition("/")[2],
    }


def _azure(env: Variables) -> Fields:
    build, job_id = env["BUILD_BUILDID"], env["SYSTEM_JOBID"]
    site = joined(env["SYSTEM_COLLECTIONURI"].rstrip("/"), env["SYSTEM_TEAMPROJECTID"])
    return {
        "project": env["BUILD_REPOSITORY_NAME"],
        "run": joined(build, job_id, env["SYSTEM_JOBATTEMPT"]),
        "build": build,
        "job": env["SYSTEM_JOBDISPLAYNAME"],
        "job_attempt": env["SYSTEM_JOBATTEMPT"],
        "head": env["SYSTEM_PULLREQUEST_SOURCECOMMITID"],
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
    (github.NAME, ("GITHUB_ACTIONS",), github.read_github),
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
        if entry := MERGE_QUEUE.fullmatch(fields["branch"]):
            fields |= entry.groupdict()
        elif not fields.get("change") and (pull := _PULL_REF.fullmatch(fields["branch"])):
            fields["change"] = pull[1]
        return {field: value for field, value in fields.items() if value}
    return {}
