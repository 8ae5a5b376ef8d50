"""Comments and statuses, from a real judge's verdicts."""

import time
from itertools import count

import msgspec
import pytest
from aiohttp import web

from tests.support.app import answer_of
from tests.support.fleet import FLAKE, FULL_DISK, TESTS, one_run, troubled_history
from tests.support.forges.acting import SERVER, Judged, on_every_forge, overrule, writes
from tests.support.forges.stand_in import refused
from whyred.actions.actor import ActionError
from whyred.actions.pulls.actor import PullActor
from whyred.events.times import DAY, HOUR, MINUTE
from whyred.settings import Settings

pytestmark = pytest.mark.slow
BUG = "AssertionError: 2 != 3"
_builds = count(1)


@pytest.fixture
def server(start, judge):
    return lambda **more: start(PullActor, judge, **{"comments": True, "statuses": True} | more)


def ran(number, head, failures=None, **more):
    """A run on a merge of the head, as CI systems test it."""
    build = next(_builds)
    code = {"change": str(number), "head": head, "commit": f"merge-{head}", "branch": "topic"}
    return one_run(f"pr-{build}", failures, **code | {"build": str(build)} | more)


def states(site, head):
    return [status.state for status in site.statuses(head)]


def bodies(site, number):
    return [each.body for each in site.comments(number) if each.author == site.user]


@on_every_forge
async def test_a_bad_change_gets_one_comment_and_a_status_that_turns_green(site, judge, server):
    number, head = site.open_pull()
    await judge.send(troubled_history() + ran(number, head, {"t0": FLAKE, "t5": BUG}))
    rounds = server()
    await rounds.settle()
    [status], [red] = site.statuses(head), site.comments(number)
    link = f"{SERVER}/change?project=p&change={number}"
    assert (status.state, status.link) == ("failure", link)
    assert status.description.endswith("1 failure. It needs a look.")
    assert f"This change is red at {head[:12]}" in red.body
    assert red.body.index("t5") < red.body.index(BUG) < red.body.index("Known to be flaky")

    # Neither a restart, nor more results on mainline, nor a push with no results changes anything.
    await judge.send(one_run("main", {"t0": FLAKE}, commit="c99", branch="main"))
    assert await rounds.settle() == await server().settle() == []
    fix = site.push(number)
    assert await rounds.settle(after=MINUTE) == []

    *results, end = ran(number, fix)
    await judge.send(results)
    await rounds.settle()
    assert states(site, fix) == ["pending"]
    assert "is being tested" in bodies(site, number)[0]
    await judge.send([end])
    await rounds.settle()
    [green] = site.comments(number)
    assert (states(site, head), states(site, fix)) == (["failure"], ["pending", "success"])
    assert green.id == red.id
    assert f"This change is green at {fix[:12]}" in green.body and BUG not in green.body


@on_every_forge
async def test_a_copied_marker_is_not_ours_and_a_closed_request_is_left_alone(site, judge, server):
    number, head = site.open_pull()
    await judge.send(ran(number, head, {"t5": BUG}))
    [planned] = (await server(statuses=False).actor.plan()).steps
    for _ in range(3):
        site.comment(number, planned.text)
    rounds = server()
    await rounds.settle()
    assert [each.author for each in site.comments(number)] == ["alice"] * 3 + [site.user]
    assert await server().settle() == []

    site.calls.clear()
    site.close_pull(number)
    await judge.send(ran(number, head))
    await rounds.settle()
    assert (writes(site), await server().settle()) == ([], [])


@on_every_forge
async def test_two_servers_leave_one_comment_and_do_not_take_turns(site, judge, server):
    number, head = site.open_pull()
    await judge.send(ran(number, head, {"t5": BUG}))
    both = server(), server(server="https://other.example.com")
    for plan in [await each.actor.plan() for each in both]:
        for step in plan.steps:
            await step.run()
    assert len(bodies(site, number)) == 2
    for each in both:
        await each.settle()
    assert len(bodies(site, number)) == 1
    assert [await each.settle(after=HOUR) for each in both] == [[], []]


@on_every_forge
async def test_limits_errors_and_lost_replies_delay_it_and_repeat_nothing(site, judge, server):
    number, head = site.open_pull()
    await judge.send(ran(number, head, {"t5": BUG}))
    rounds, waits = server(), []
    for fault in (
        lambda: site.limit_rate(600),
        lambda: site.fail(lambda: web.Response(status=503)),
        site.limit_writes,
        site.lose_reply,  # of the status
        site.lose_reply,  # of the comment
    ):
        fault()
        with pytest.raises(ActionError) as caught:
            await rounds.once()
        waits.append(caught.value.retry_after)
    assert waits == pytest.approx([600, 1, 60, 1, 1], rel=0.05)
    assert await rounds.settle() == []
    assert (states(site, head), len(bodies(site, number))) == (["failure"], 1)


async def test_a_change_that_was_never_red_gets_no_comment(site, judge, server):
    (green, first), (excused, second), (retried, third) = (site.open_pull() for _ in range(3))
    *results, end = ran(retried, third, {"t5": BUG})
    await judge.send(troubled_history() + ran(green, first) + ran(excused, second, {"t0": FLAKE}))
    await judge.send(results)
    rounds = server(settle="5m")
    await rounds.settle()
    again = results[5] | {"outcome": "pass", "attempt": 2, "message": ""}
    await judge.send([again, end | {"results": TESTS + 1}])
    await rounds.settle(after=5 * MINUTE + 1)
    await rounds.settle(after=5 * MINUTE + 1)
    assert [states(site, head)[-1] for head in (first, second, third)] == ["success"] * 3
    assert [site.comments(number) for number in (green, excused, retried)] == [[]] * 3


async def test_a_failure_in_a_long_run_is_told_before_it_ends(site, judge, server):
    number, head = site.open_pull()
    results = ran(number, head, {"t1": BUG, "t9": BUG})[:-1]
    rounds = server()
    for part in (results[:4], results[4:]):
        await judge.send(part)
        await rounds.settle()
    assert site.statuses(head)[0][:2] == (
        "failure",
        "Tests have failed, and not all runs have ended.",
    )
    assert len(site.statuses(head)) == 1 and "t9" in bodies(site, number)[0]


async def test_only_a_gate_that_passes_is_a_success(site, gateway, start):
    advice = {"stale_after": "2h", "expected_jobs": {"p": ["gpu"]}}
    judge = Judged(await gateway(msgspec.convert({"advice": advice}, Settings)))
    sick, stale, partial = pulls = [site.open_pull() for _ in range(3)]
    disk = {f"t{n}": FULL_DISK for n in range(TESTS)}
    await judge.send(ran(*stale, at=time.time() - 3 * HOUR, job="gpu") + troubled_history())
    await judge.send(ran(*sick, disk, host="h3", job="gpu") + ran(*partial, job="cpu"))
    await start(PullActor, judge, comments=True, statuses=True).settle()
    assert [site.statuses(head)[0][:2] for _, head in pulls] == [
        ("error", "A failing machine explains 12 failures. Run it again."),
        ("error", "It passed too long ago. Run it again."),
        ("pending", "Not all expected jobs have reported."),
    ]
    assert [len(site.comments(number)) for number, _ in pulls] == [1, 0, 0]
    assert "needs another run" in bodies(site, sick[0])[0]


async def test_a_job_that_is_queued_again_withdraws_a_pass_at_once(site, gateway, start):
    settings = msgspec.convert({"advice": {"expected_jobs": {"p": ["gpu"]}}}, Settings)
    judge, pulls = Judged(await gateway(settings)), [site.open_pull() for _ in range(12)]
    await judge.send([event for pull in pulls for event in ran(*pull, job="gpu")])
    rounds = start(PullActor, judge, statuses=True)
    await rounds.settle()
    job = {"type": "job", "project": "p", "name": "gpu", "status": "queued", "time": time.time()}
    await judge.send(
        [job | {"run": f"job-{n}", "build": f"9999{n}", "head": head} for n, head in pulls]
    )
    await rounds.once()
    assert [states(site, head) for _, head in pulls] == [["success", "pending"]] * 12


async def test_a_pass_goes_stale_with_no_new_result(site, judge, server):
    number, head = site.open_pull()
    await judge.send(ran(number, head))
    rounds = server()
    await rounds.settle()
    judge.engine.judge_stage.projects["p"].clock += 8 * DAY
    await rounds.settle(after=8 * DAY)
    assert states(site, head) == ["success", "error"]


async def test_a_judge_that_is_behind_passes_nothing(site, judge, server):
    number, head = site.open_pull()
    await judge.send(ran(number, head))
    rounds = server()
    for judge.behind in (5.0, 9.0):
        await rounds.settle()
    assert states(site, head) == ["pending"]
    judge.behind = 0.0
    await rounds.settle()
    assert states(site, head) == ["pending", "success"]


async def test_it_follows_overrules_and_purges(site, judge, server):
    number, head = site.open_pull()
    events = ran(number, head, {"t5": "KeyError: hunter2-secret"})
    await judge.send(troubled_history() + events)
    rounds = server()
    await rounds.settle()
    await overrule(judge.client, "purge", text="hunter2-secret")
    await rounds.settle()
    assert "KeyError: ***" in bodies(site, number)[0]
    await overrule(judge.client, "quarantine", suite="ops", test="t5")
    await rounds.settle()
    assert (
        "is green" in bodies(site, number)[0] and "quarantined by alice" in bodies(site, number)[0]
    )
    await overrule(judge.client, "purge", run=events[0]["run"])
    await rounds.settle()
    assert states(site, head) == ["failure", "success", "pending"]
    assert "has no results" in bodies(site, number)[0] and "t5" not in bodies(site, number)[0]


async def test_a_purge_of_the_project_withdraws_its_passes(site, judge, server):
    number, head = site.open_pull()
    await judge.send(ran(number, head))
    await server().settle()
    await overrule(judge.client, "purge", everything=True)
    await server().settle()
    assert states(site, head) == ["success", "pending"]


async def test_it_follows_hindsight(site, judge, server):
    number, head = site.open_pull()
    await judge.send(ran(number, head, {"t0": FLAKE}))
    rounds = server()
    await rounds.settle()
    await judge.send(troubled_history())
    await rounds.settle()
    assert states(site, head) == ["failure", "success"]


async def test_a_verdict_goes_only_on_the_head_that_it_is_about(site, judge, server):
    (number, old), (other, head) = site.open_pull(), site.open_pull()
    await judge.send(ran(number, old))
    await judge.send(one_run("branch", commit=head, branch=str(other)))
    rounds = server()
    [step] = (await rounds.actor.plan()).steps
    new = site.push(number)
    await step.run()
    await judge.send(ran(number, old))
    await rounds.settle()
    assert (site.statuses(new), writes(site)) == ([], [])
    assert [each["change"] for each in (await answer_of(judge.client, "changes"))["changes"]] == [
        str(number)
    ]


@pytest.mark.parametrize("site", ["github", "gitlab"], indirect=True)
async def test_a_forks_runs_are_reported(site, gateway, start):
    tokens = [{"scope": "write-changes", "projects": ["p"], "secret": "f" * 20}]
    judge = Judged(await gateway(msgspec.convert({"tokens": tokens}, Settings)))
    number, head = site.open_pull()
    site.from_forks = {number}
    await judge.send(ran(number, head, {"t5": BUG}), "f" * 20)
    await start(PullActor, judge, comments=True, statuses=True).settle()
    assert states(site, head) == ["failure"] and BUG in bodies(site, number)[0]
    if site.kind == "gitlab":
        assert site.posted[head][0]["body"]["ref"] == f"refs/merge-requests/{number}/head"


async def test_a_wrong_pass_is_withdrawn_whoever_posted_it(site, judge, server):
    number, head = site.open_pull()
    await judge.send(ran(number, head, {"t5": BUG}))
    rounds = server()
    await rounds.settle()
    [posted] = site.posted[head]
    wrong = {"reply": posted["reply"] | {"id": next(site.ids), "state": "success"}}
    site.posted[head].append(wrong | {"status": posted["status"]._replace(state="success")})
    await rounds.settle(after=10 * MINUTE)
    assert states(site, head) == ["failure", "success", "failure"]


async def test_a_server_that_stood_by_reads_the_forge_again(site, judge, server):
    number, head = site.open_pull()
    await judge.send(ran(number, head, {"t5": BUG}))
    rounds = server(max_lag="30d")
    await rounds.settle()
    site.comments(number)[0].body += "\nWhat the other server made of it."
    assert await rounds.settle(after=3 * DAY) == [f"Edit the comment on pull request {number}"]


async def test_a_replay_writes_only_its_end(site, judge, server):
    number, head = site.open_pull()
    rounds, now = server(settle="2m"), time.time()
    await rounds.settle()
    assert rounds.plan.held_back == ["Nothing is written, since the project has no results."]
    for age, reason in (
        (3 * DAY, "over 1d behind"),
        (5 * HOUR, "catching up"),
        (HOUR, "catching up"),
    ):
        await judge.send(ran(number, head, {"t5": BUG}, at=now - age))
        await rounds.settle()
        assert reason in rounds.plan.held_back[0]
    await judge.send(ran(number, head, at=now - 30 * MINUTE))
    await rounds.settle()
    await rounds.settle(after=2 * MINUTE)
    assert (states(site, head), site.comments(number)) == (["success"], [])


async def test_a_dry_run_shows_its_steps_and_only_reads(site, judge, server):
    number, head = site.open_pull()
    await judge.send(ran(number, head, {"t5": BUG}))
    actor = server(dry_run=True).actor
    await actor.plan()
    calls = len(site.calls)
    status, comment = (await actor.plan()).steps
    assert status.summary == f"Set the status of pull request {number} at {head[:12]} to failure"
    assert BUG in comment.text and (len(site.calls), writes(site)) == (calls, [])


async def test_a_refusal_about_one_request_holds_up_no_other(site, judge, server):
    (locked, first), (other, second) = site.open_pull(), site.open_pull()
    await judge.send(ran(locked, first, {"t5": BUG}))
    rounds = server(statuses=False)
    site.fail(lambda: refused(403, "The issue is locked."), method="POST")
    with pytest.raises(ActionError):
        await rounds.once()
    await judge.send(ran(other, second, {"t5": BUG}))
    assert await rounds.settle() == [f"Comment on pull request {other}"]
    assert rounds.plan.held_back[0].endswith("403: The issue is locked.")
    assert await rounds.settle(after=MINUTE) == [f"Comment on pull request {locked}"]


async def test_hundreds_of_quiet_requests_cost_next_to_nothing(site, judge, server):
    site.largest_page = 100
    pulls = [site.open_pull() for _ in range(210)]
    await judge.send([event for pull in pulls for event in ran(*pull)])
    rounds = server(comments=False)
    await rounds.settle()
    assert {tuple(states(site, head)) for _, head in pulls} == {("success",)}
    site.calls.clear()
    judge.asked.clear()
    for _ in range(6):
        await rounds.once()
    assert [call.status for call in site.calls] == [304] * 3
    assert (judge.asked.count("changes"), judge.asked.count("change")) == (6, 30)

    number, head = site.open_pull()
    await judge.send(ran(number, head, {"t5": BUG}) + ran(*pulls[100], {"t5": BUG}))
    assert len(await rounds.once()) == 2


async def test_a_comment_fits_however_much_failed(site, judge, server):
    number, head = site.open_pull()
    events = ran(number, head)
    long = [
        events[0]
        | {"test": f"{n}" + "*" * 300, "outcome": "fail", "message": f"E{n}: " + "<" * 3000}
        for n in range(400)
    ]
    await judge.send([*long, events[-1] | {"results": 400}])
    await server().settle()
    assert "and 390 more" in bodies(site, number)[0]
