"""The variables are named and spelled as in each CI system's documentation."""

import json
import socket
import subprocess

import pytest

from whyred.runner.context.git import repository_name
from whyred.runner.context.job import detect_context

HEAD, BASE = "a" * 40, "b" * 40

GITHUB = {
    "GITHUB_ACTIONS": "true",
    "GITHUB_REPOSITORY": "acme/ops",
    "GITHUB_SERVER_URL": "https://git.example",
    "GITHUB_RUN_ID": "900",
    "GITHUB_RUN_ATTEMPT": "1",
    "GITHUB_JOB": "unit",
    "GITHUB_SHA": HEAD,
    "GITHUB_REF": "refs/pull/42/merge",
    "GITHUB_REF_NAME": "42/merge",
    "GITHUB_HEAD_REF": "fix/bf16",
    "GITHUB_BASE_REF": "main",
    "RUNNER_NAME": "gpu-7",
    "RUNNER_TRACKING_ID": "github_1",
}
GITLAB = {
    "GITLAB_CI": "true",
    "CI_PROJECT_PATH": "acme/ops",
    "CI_PIPELINE_ID": "900",
    "CI_JOB_ID": "7001",
    "CI_JOB_NAME": "unit",
    "CI_JOB_URL": "https://git.example/acme/ops/-/jobs/7001",
    "CI_COMMIT_SHA": HEAD,
    "CI_COMMIT_REF_NAME": "fix/bf16",
    "CI_MERGE_REQUEST_IID": "42",
    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
    "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": "",
    "CI_MERGE_REQUEST_DIFF_BASE_SHA": BASE,
    "CI_RUNNER_DESCRIPTION": "gpu-7",
}
JENKINS = {
    "JENKINS_URL": "https://ci.example/",
    "JOB_NAME": "unit/PR-42",
    "BRANCH_NAME": "PR-42",
    "BUILD_NUMBER": "900",
    "BUILD_URL": "https://ci.example/job/unit/job/PR-42/900/",
    "GIT_URL": "git@git.example:acme/ops.git",
    "GIT_COMMIT": HEAD,
    "CHANGE_ID": "42",
    "CHANGE_BRANCH": "fix/bf16",
    "CHANGE_TARGET": "main",
    "NODE_NAME": "gpu-7",
    "JENKINS_NODE_COOKIE": "one",
}
BUILDKITE = {
    "BUILDKITE": "true",
    "BUILDKITE_REPO": "https://git.example/acme/ops.git",
    "BUILDKITE_PIPELINE_SLUG": "ops",
    "BUILDKITE_BUILD_NUMBER": "900",
    "BUILDKITE_BUILD_URL": "https://ci.example/acme/ops/builds/900",
    "BUILDKITE_JOB_ID": "e44f9784",
    "BUILDKITE_LABEL": "unit",
    "BUILDKITE_COMMIT": HEAD,
    "BUILDKITE_BRANCH": "fix/bf16",
    "BUILDKITE_PULL_REQUEST": "42",
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH": "main",
    "BUILDKITE_AGENT_NAME": "gpu-7",
}
CIRCLECI = {
    "CIRCLECI": "true",
    "CIRCLE_PROJECT_USERNAME": "acme",
    "CIRCLE_PROJECT_REPONAME": "ops",
    "CIRCLE_WORKFLOW_ID": "900",
    "CIRCLE_BUILD_NUM": "7001",
    "CIRCLE_NODE_INDEX": "0",
    "CIRCLE_BUILD_URL": "https://ci.example/gh/acme/ops/7001",
    "CIRCLE_JOB": "unit",
    "CIRCLE_SHA1": HEAD,
    "CIRCLE_BRANCH": "fix/bf16",
    "CIRCLE_PULL_REQUEST": "https://git.example/acme/ops/pull/42",
}
AZURE = {
    "TF_BUILD": "True",
    "BUILD_REPOSITORY_NAME": "acme/ops",
    "BUILD_BUILDID": "900",
    "BUILD_SOURCEVERSION": HEAD,
    "BUILD_SOURCEBRANCH": "refs/pull/42/merge",
    "SYSTEM_JOBID": "12f1170f",
    "SYSTEM_JOBATTEMPT": "1",
    "SYSTEM_JOBDISPLAYNAME": "unit",
    "SYSTEM_COLLECTIONURI": "https://ci.example/acme/",
    "SYSTEM_TEAMPROJECTID": "5e6f",
    "SYSTEM_PULLREQUEST_PULLREQUESTID": "1234567",
    "SYSTEM_PULLREQUEST_PULLREQUESTNUMBER": "42",
    "SYSTEM_PULLREQUEST_SOURCEBRANCH": "refs/heads/fix/bf16",
    "SYSTEM_PULLREQUEST_TARGETBRANCH": "refs/heads/main",
    "AGENT_MACHINENAME": "gpu-7",
}
SYSTEMS = [GITHUB, GITLAB, JENKINS, BUILDKITE, CIRCLECI, AZURE]


@pytest.fixture(autouse=True)
def _in_a_container(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "3f2a9c")


@pytest.mark.parametrize("environ", SYSTEMS, ids=lambda environ: next(iter(environ)))
def test_a_pull_requests_job(environ):
    context = detect_context(environ)
    assert (context.project, context.job, context.commit) == ("acme/ops", "unit", HEAD)
    assert (context.branch, context.change) == ("fix/bf16", "42")
    assert context.build.endswith("900") and context.url.startswith("https://")
    assert context.run and context.run == detect_context(environ).run
    # CircleCI tells neither.
    expected = ("3f2a9c", "") if environ is CIRCLECI else ("gpu-7", "main")
    assert (context.host, context.target) == expected


@pytest.mark.parametrize(
    ("environ", "name"),
    [
        (GITHUB, "GITHUB_RUN_ATTEMPT"),
        (GITHUB, "RUNNER_TRACKING_ID"),
        (GITHUB | {"RUNNER_TRACKING_ID": ""}, "RUNNER_NAME"),
        (GITLAB, "CI_JOB_ID"),
        (JENKINS, "BUILD_NUMBER"),
        (JENKINS, "JENKINS_NODE_COOKIE"),
        (BUILDKITE, "BUILDKITE_JOB_ID"),
        (CIRCLECI, "CIRCLE_BUILD_NUM"),
        (CIRCLECI, "CIRCLE_NODE_INDEX"),
        (AZURE, "SYSTEM_JOBATTEMPT"),
        (AZURE, "SYSTEM_JOBID"),
    ],
)
def test_a_rerun_or_another_leg_is_another_run(environ, name):
    assert detect_context(environ).run != detect_context(environ | {name: "2"}).run


@pytest.mark.parametrize(
    "environ",
    [
        {"GITHUB_ACTIONS": "true", "GITHUB_REF_NAME": "release/2"},
        {"JENKINS_URL": "x", "GIT_BRANCH": "origin/release/2"},
        {"BUILDKITE": "true", "BUILDKITE_BRANCH": "release/2", "BUILDKITE_PULL_REQUEST": "false"},
        {"TF_BUILD": "True", "BUILD_SOURCEBRANCH": "refs/heads/release/2"},
    ],
)
def test_a_push_is_no_change(environ):
    context = detect_context(environ)
    assert (context.branch, context.change) == ("release/2", "")


@pytest.mark.parametrize(
    ("sign", "name"), [("GITHUB_ACTIONS", "GITHUB_REF_NAME"), ("BUILDKITE", "BUILDKITE_BRANCH")]
)
def test_a_merge_queue_entry_is_a_change(sign, name):
    context = detect_context({sign: "true", name: f"gh-readonly-queue/release/2/pr-42-{BASE}"})
    assert (context.change, context.target, context.base) == ("42", "release/2", BASE)


def test_the_base_commit(job):
    event = job.write(json.dumps({"pull_request": {"number": 42, "base": {"sha": BASE}}}), "e.json")
    assert detect_context(GITHUB | {"GITHUB_EVENT_PATH": str(event)}).base == BASE
    assert detect_context(GITLAB).base == BASE
    assert detect_context(GITLAB | {"CI_MERGE_REQUEST_TARGET_BRANCH_SHA": "c"}).base == "c"


def test_the_host_is_the_machine(monkeypatch):
    assert detect_context(GITHUB | {"K8S_NODE_NAME": "node-3"}).host == "node-3"
    assert detect_context(JENKINS | {"NODE_NAME": "built-in"}).host == "3f2a9c"
    monkeypatch.setattr(socket, "gethostname", lambda: "gpu-7.lab.example")
    assert detect_context(GITHUB | {"RUNNER_NAME": "gpu-7-card3"}).host == "gpu-7"
    assert detect_context(GITHUB | {"RUNNER_NAME": "gpu-71"}).host == "gpu-71"


def test_an_argument_beats_a_variable_which_beats_the_ci_system():
    environ = GITHUB | {"WHYRED_HOST": "b", "WHYRED_JOB": "b", "WHYRED_URL": "http://localhost"}
    context = detect_context(environ, host="a", job=None)
    assert (context.host, context.job, context.url[:19]) == ("a", "b", "https://git.example")


def test_outside_ci_git_tells():
    assert detect_context({})[:3] == ("default", "", "3f2a9c")
    author = ("-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false")
    for command in (
        ("init", "-b", "fix/bf16"),
        ("remote", "add", "origin", "https://me:pw@git.example/acme/ops.git"),
        (*author, "commit", "--allow-empty", "-m", "First"),
    ):
        subprocess.run(["git", *command], check=True, capture_output=True)
    context = detect_context({})
    assert (context.project, context.branch, len(context.commit)) == ("acme/ops", "fix/bf16", 40)
    assert context.with_run().run != context.with_run().run


@pytest.mark.parametrize(
    ("remote", "name"),
    [
        ("ssh://git@git.example:2222/acme/ml/ops.git/", "acme/ml/ops"),
        ("git@git.example:acme/ops", "acme/ops"),
        ("https://me:pw@git.example", ""),
        ("/srv/ops.git", ""),
        ("C:\\ops", ""),
    ],
)
def test_a_remotes_name(remote, name):
    assert repository_name(remote) == name
