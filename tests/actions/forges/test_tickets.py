"""Tickets: from a real judge's findings, and from findings that the test makes up."""

import time
from itertools import count

import msgspec
import pytest
from aiohttp import web

from tests.support.fleet import FLAKE, one_run
from tests.support.forges.acting import SERVER, Judged, on_every_forge, overrule, writes
from tests.support.forges.stand_in import refused
from whyred.actions.actor import ActionError
from whyred.actions.tickets.actor import TicketActor
from whyred.control.state import ControlState
from whyred.embedded.pipeline import EmbeddedPipeline
from whyred.events.finding import Finding
from whyred.events.times import DAY, HOUR, MINUTE, format_time
from whyred.printing.tickets import NEWS
from whyred.settings import Settings
from whyred.web.app import make_app

pytestmark = pytest.mark.slow
BUG = "AssertionError: 2 != 3"


class Mainline:
    """Runs on mainline, a minute apart, from ten hours ago. `sent` has all of them."""

    def __init__(self, judge):
        self.judge, self.sent, self._runs = judge, [], count()
        self._start = time.time() - 10 * HOUR

    async def run(self, times, failures=None, every=1, suite="ops"):
        """Returns the first commit."""
        numbers, events = [next(self._runs) for _ in range(times)], []
        for n in numbers:
            failing, at = failures if n % every == 0 else {}, self._start + n * MINUTE
            commit = f"{n // 3 + 0xABC:x}".ljust(40, "0")
            run = one_run(f"run-{n}", failing, at, f"h{n % 4}", commit=commit, branch="main")
            events += [each | {"suite": suite} if "test" in each else each for each in run]
        self.sent += events
        await self.judge.send(events)
        await self.judge.ask("p", "runs", {})
        return events[0]["commit"]


class MadeUp:
    """A judge whose findings are the test's to open and close."""

    def __init__(self, clock):
        self.control, self.known, self._clock, self._ids = ControlState(), [], clock, count()
        self.lag, self.behind, self.former_suites = 0.0, 0.0, {}

    def findings(self, project):
        return self.known

    async def ask(self, project, question, parameters):
        answer = {"clock": format_time(self._clock() - self.lag), "judge_behind": self.behind}
        former = self.former_suites.get(parameters.get("suite"))
        return msgspec.json.encode(answer | {"failures": [], "former_suite": former})

    def open(self, test, kind="test_flaky", group="", suite="ops", ago=0.0):
        name, at = f"f{next(self._ids)}", self._clock() - ago
        finding = Finding(
            id=name,
            kind=kind,
            project="p",
            subject={"suite": suite, "test": test},
            opened=self._clock(),
            since=at,
            group=group or name,
            summary="It fails.",
            evidence={},
        )
        self.known.append(finding)
        self.fail(finding, ago)
        return finding

    def fail(self, finding, ago=0.0):
        failures, at = finding.evidence.get("failures", 0) + 1, format_time(self._clock() - ago)
        runs = [{"run": f"run-{failures}", "host": "h", "time": at}]
        finding.evidence = {"failures": failures, "runs": runs}

    def close(self, finding, reason="recovered"):
        finding.closed, finding.closed_reason = self._clock(), reason


@pytest.fixture
def made_up(clock):
    return MadeUp(clock)


@pytest.fixture
def server(start, made_up):
    return lambda verdicts=made_up, **more: start(TicketActor, verdicts, tickets=True, **more)


def news(site, number):
    names = {text: name for name, text in NEWS.items()}
    return [names[each.body.partition("\n\n")[2]] for each in site.comments(number)]


def shown(site):
    return [(each.title.partition(": ")[2], each.is_open) for each in site.tickets()]


@on_every_forge
async def test_a_flake_gets_one_ticket_that_closes_and_reopens(site, judge, server):
    pattern = r"ops\\.py" if site.kind == "gitea" else "/ops.py"
    # Gitea would take anyone who can read the repository.
    owners = "@nobody @alice" if site.kind == "gitea" else "@nobody @outsider @alice"
    site.put_file("docs/CODEOWNERS", f"other @acme\n{pattern} {owners} a@example.com\n")
    mainline = Mainline(judge)
    await mainline.run(60, {"t0": FLAKE}, every=5)
    rounds = server(judge)
    assert await rounds.settle() == ["File the ticket “Flaky test: ops::t0”"]
    [ticket] = site.tickets()
    assert (ticket.is_open, ticket.assignees) == (True, ["alice"])
    assert ticket.body.endswith(f"Owners: {owners}")
    for evidence in (FLAKE, "12 of 60 results", f"{SERVER}/run?project=p&run=run-55"):
        assert evidence in ticket.body

    await mainline.run(5)
    assert await rounds.settle() == await server(judge).settle() == []
    await mainline.run(150)
    assert await rounds.settle() == [f"Close ticket {ticket.number}"]
    assert (shown(site), await server(judge).settle()) == ([("ops::t0", False)], [])
    await mainline.run(60, {"t0": FLAKE}, every=5)
    assert await server(judge).settle() == [f"Reopen ticket {ticket.number}"]
    assert (shown(site), news(site, ticket.number)) == ([("ops::t0", True)], ["fixed", "relapsed"])


@on_every_forge
async def test_a_group_has_one_ticket_with_its_first_bad_commit(site, judge, server):
    mainline = Mainline(judge)
    await mainline.run(21)
    first_bad = await mainline.run(9, {"t1": BUG, "t2": BUG})
    await server(judge).settle()
    [ticket] = site.tickets()
    path = "-/commit" if site.kind == "gitlab" else "commit"
    assert ticket.title == "Broken tests: ops::t1 and 1 more" and "ops::t2" in ticket.body
    assert f"]({site.url}/{site.repository}/{path}/{first_bad})" in ticket.body
    assert "Owners" not in ticket.body


@on_every_forge
async def test_two_servers_or_a_lost_reply_leave_one_ticket(site, made_up, server):
    finding = made_up.open("a")
    both = server(), server(server="https://other.example.com")
    for each in both:
        await each.once()
    for plan in [await each.actor.plan() for each in both]:
        await plan.steps[0].run()
    for each in both:
        await each.settle()
    assert shown(site) == [("ops::a", True), ("ops::a", False)]

    made_up.open("b")
    await both[0].once()
    for fault in (
        lambda: site.limit_rate(60),
        lambda: site.fail(lambda: web.Response(status=500), method="POST"),
        site.lose_reply,
    ):
        fault()
        with pytest.raises(ActionError):
            await both[0].once()
    made_up.close(finding)
    await both[0].once()
    site.lose_reply()
    with pytest.raises(ActionError):
        await both[0].once()
    assert [len(await each.settle(after=2 * HOUR)) for each in both] == [1, 0]
    assert shown(site) == [("ops::a", False), ("ops::a", False), ("ops::b", True)]
    assert [news(site, each.number) for each in site.tickets()] == [["fixed"], ["duplicate"], []]


@on_every_forge
async def test_what_a_person_does_to_a_ticket_stands(site, made_up, server):
    if site.kind == "gitea":
        site.call("POST", "/labels", {"name": "ci", "color": "ffffff"})
    finding, rounds = made_up.open("a", ago=HOUR), server(ticket_labels=["ci"])
    await rounds.settle()
    [ticket] = site.tickets()
    number, body = ticket.number, "My notes.\r\n\r\n" + ticket.body.replace("\n", "\r\n")
    assert ticket.labels == ["ci"]
    site.edit_ticket(number, title="Mine", body=body, labels=[])
    made_up.fail(finding)
    await rounds.settle(after=HOUR)
    [ticket] = site.tickets()
    assert (ticket.title, ticket.labels) == ("Mine", [])
    assert "My notes." in ticket.body and "run-2" not in ticket.body

    site.edit_ticket(number, is_open=False)
    made_up.fail(finding)
    assert await rounds.settle(after=HOUR) == []
    made_up.close(finding)
    assert await rounds.settle() == []
    relapse = made_up.open("a")
    relapse.since = finding.since  # a flaky test's finding counts its earlier flakes too
    assert await rounds.settle() == [f"Reopen ticket {number}"]
    made_up.close(relapse)
    assert await rounds.settle() == [f"Close ticket {number}"]
    site.edit_ticket(number, is_open=True)
    assert await rounds.settle(after=HOUR) == []


@on_every_forge
async def test_a_flood_is_capped_and_the_cap_is_visible(site, made_up, server):
    findings = [made_up.open(name) for name in "abc"] + [made_up.open("z", "test_broken")]
    caps = {"max_open_tickets": 3, "max_tickets_per_hour": 2}
    rounds = server(**caps)
    await rounds.settle()
    broken, flaky, overflow = site.tickets()
    assert (broken.title, flaky.title) == ("Broken test: ops::z", "Flaky test: ops::a")
    assert "holding back 2 tickets" in overflow.body and "ops::c" in overflow.body
    assert rounds.plan.held_back == [
        f"“Flaky test: ops::{name}” waits, since max_tickets_per_hour is reached." for name in "bc"
    ]
    assert await server(**caps).settle() == []
    await rounds.settle(after=HOUR)
    assert rounds.plan.held_back == [
        "“Flaky test: ops::c” waits, since max_open_tickets is reached."
    ]
    assert "holding back 1 ticket" in site.tickets()[2].body
    made_up.close(findings[0])
    await rounds.settle()
    assert [each.is_open for each in site.tickets()] == [True, False, False, True, True]


async def test_a_rebuild_and_a_rename_keep_the_ticket(
    site, judge, server, aiohttp_client, tmp_path
):
    mainline = Mainline(judge)
    await mainline.run(60, {"t0": FLAKE}, every=5)
    await server(judge).settle()
    [before] = judge.findings("p")
    await mainline.run(30, {"t0": FLAKE}, every=5, suite="moved.ops")

    pipeline = EmbeddedPipeline(tmp_path / "rebuilt", Settings())
    app = make_app(pipeline, Settings(), False)
    await pipeline.start()
    try:
        rebuilt = Judged(await aiohttp_client(app))
        assert await server(rebuilt).settle() == []
        await rebuilt.send(mainline.sent[100:])
        await server(rebuilt).settle()
        [after] = rebuilt.findings("p")
    finally:
        await pipeline.stop()
    assert after.id != before.id and shown(site) == [("moved.ops::t0", True)]
    assert await server(judge).settle() == []


async def test_tests_keep_their_tickets_however_they_are_regrouped(site, made_up, server):
    for name, group in ("ax", "bx", "cy"):
        made_up.open(name, group=group)
    rounds = server()
    await rounds.settle()
    made_up.known = []
    rebuilt = [made_up.open(name, group=group, ago=HOUR) for name, group in ("ap", "bq", "cq")]
    assert await rounds.settle() == []
    joined = made_up.open("d", group="p")
    await rounds.settle()
    assert shown(site) == [("ops::a and 2 more", True), ("ops::c", True)]

    for finding in rebuilt:
        made_up.close(finding)
    await rounds.settle()
    assert shown(site) == [("ops::d", True), ("ops::c", False)]
    made_up.known = [joined]  # the others have left the windows
    made_up.close(joined)
    await rounds.settle()
    # Two new faults in its tests are two tickets.
    made_up.open("a"), made_up.open("b")
    await rounds.settle()
    assert shown(site) == [("ops::a", True), ("ops::c", False), ("ops::b", True)]


async def test_a_renamed_tests_relapse_reopens_its_ticket_and_a_namesake_does_not(
    site, made_up, server
):
    finding, rounds = made_up.open("a"), server()
    await rounds.settle()
    made_up.close(finding)
    await rounds.settle()
    made_up.known, made_up.former_suites = [], {"moved": "ops"}
    made_up.open("a", suite="moved"), made_up.open("a", suite="another")
    await rounds.settle()
    assert shown(site) == [("moved::a", True), ("another::a", True)]


@pytest.mark.parametrize(
    ("reasons", "is_open", "said"),
    [
        (["recovered", "explained"], False, ["fixed"]),
        (["explained", "explained"], False, ["explained"]),
        (["recovered", "lapsed"], True, ["lapsed"]),
        (["recovered", "absent"], True, []),
        (["absent", "absent"], True, []),
    ],
)
async def test_only_a_proven_fix_or_another_cause_closes_it(
    site, made_up, server, reasons, is_open, said
):
    findings, rounds = [made_up.open(name, group="g") for name in "ab"], server()
    await rounds.settle()
    for finding, reason in zip(findings, reasons, strict=True):
        made_up.known.remove(finding) if reason == "absent" else made_up.close(finding, reason)
    await rounds.settle()
    [ticket] = site.tickets()
    assert (ticket.is_open, news(site, ticket.number)) == (is_open, said)
    assert rounds.plan.held_back == ["Ticket 1 stays open, since no fix is proven."] * is_open


async def test_a_replay_of_earlier_episodes_neither_closes_nor_reopens(site, made_up, server):
    fixed, _ = made_up.open("a"), made_up.open("b")
    rounds = server()
    await rounds.settle()
    made_up.close(fixed)
    await rounds.settle()
    made_up.known = []
    made_up.open("a", ago=DAY)
    earlier = made_up.open("b", ago=2 * DAY)
    earlier.closed, earlier.closed_reason = earlier.since + HOUR, "recovered"
    assert await rounds.settle(after=HOUR) == []


async def test_an_old_history_and_a_passing_finding_get_no_ticket(site, made_up, server):
    rounds = server(settle="2m")
    made_up.open("long ago", ago=20 * DAY)
    made_up.open("mended").evidence["fix_proof"] = {"proven": True}
    brief = made_up.open("brief")
    await rounds.settle()
    made_up.close(brief)
    await rounds.settle(after=HOUR)
    made_up.open("now")
    for made_up.lag, made_up.behind in ((3 * DAY, 0), (5 * HOUR, 0), (2 * HOUR, 0), (0, 30.0)):
        await rounds.settle(after=HOUR)
        assert rounds.plan.held_back[0].startswith("Nothing is written")
    assert site.tickets() == []
    made_up.behind = 0
    await rounds.settle()
    assert await rounds.settle(after=2 * MINUTE) == ["File the ticket “Flaky test: ops::now”"]


async def test_a_muted_finding_gets_no_ticket_and_a_purged_text_leaves_one(site, judge, server):
    mainline, rounds = Mainline(judge), server(judge)
    await mainline.run(21)
    await mainline.run(9, {"t1": "KeyError: hunter2_secret"})
    [finding] = judge.findings("p")
    await overrule(judge.client, "mute", finding=finding.id)
    assert await rounds.settle() == []
    [mute] = judge.control.records("p")
    await overrule(judge.client, "undo", id=mute.id)
    await rounds.settle()
    [ticket] = site.tickets()
    site.edit_ticket(ticket.number, is_open=False, body=ticket.body + "\nOn hunter2\\_secret")
    await overrule(judge.client, "purge", text="hunter2_secret")
    await rounds.settle()
    assert "KeyError: ***" in ticket.body and "hunter2" not in ticket.body and not ticket.is_open


async def test_a_copy_is_not_ours_and_ours_without_its_marker_is_not_filed_again(
    site, made_up, server
):
    made_up.open("a")
    await server().settle()
    [ticket] = site.tickets()
    ticket.author = "alice"
    await server().settle()
    site.edit_ticket(site.tickets()[1].number, body="All my own words.")
    assert (await server().settle(), len(site.tickets())) == ([], 2)


async def test_a_quiet_round_calls_nothing_and_evidence_is_renewed_hourly(site, made_up, server):
    finding, rounds = made_up.open("a"), server()
    await rounds.settle()
    site.calls.clear()
    made_up.fail(finding)
    assert (await rounds.settle(), site.calls) == ([], [])
    assert await rounds.settle(after=HOUR) == ["Update ticket 1"]
    assert "run-2" in site.tickets()[0].body


async def test_a_ticket_that_the_list_lacks_so_far_is_not_filed_again(site, made_up, server):
    made_up.open("a")
    rounds = server()
    await rounds.once()
    assert len(await rounds.once()) == 1
    site.fail(lambda: web.json_response([]), method="GET")
    assert await rounds.settle() == []


async def test_a_refusal_is_not_tried_again_in_every_round(site, made_up, server):
    made_up.open("a")
    rounds = server()
    await rounds.once()
    site.fail(lambda: refused(410, "Issues are disabled for this repo"), method="POST")
    for _ in range(3):
        with pytest.raises(ActionError, match="Issues are disabled"):
            await rounds.once()
    assert (len(writes(site)), len(await rounds.settle(after=MINUTE))) == (1, 1)


async def test_a_huge_group_fits_and_stays_one_ticket(site, made_up, server):
    findings = [made_up.open(f"{n}" + "x" * 500, "test_broken", "g") for n in range(2000)]
    rounds = server()
    await rounds.settle()
    for part, is_open in ((findings[:1900], True), (findings[1900:], False)):
        for finding in part:
            made_up.close(finding)
        await rounds.settle()
        assert [each.is_open for each in site.tickets()] == [is_open]


async def test_a_dry_run_shows_the_ticket_and_only_reads(site, made_up, server, clock):
    made_up.open("a")
    actor = server(dry_run=True).actor
    await actor.plan()
    clock.ahead += MINUTE
    [step] = (await actor.plan()).steps
    assert "`ops::a`" in step.text and writes(site) == []
