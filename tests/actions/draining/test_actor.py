"""What is drained and released, on a real pipeline and with real commands."""

import asyncio
import time

import pytest

from tests.support.draining import HOSTS, act, held_back, runs_on
from whyred.actions.actor import ActionError
from whyred.events.errors import UnavailableError
from whyred.events.times import DAY, HOUR

PAST_THE_SHARE = "more than 25% of its platform would be out of service."


def reset_event(host, at, device=""):
    return {"type": "reset", "project": "p", "host": host, "device": device, "time": at}


async def drained(fleet, commands, *sick, **table):
    await fleet.sicken(*sick)
    (actor,) = fleet.start(commands.table | table)
    await act(actor)
    return actor


async def test_a_host_stays_drained_until_its_reset_though_its_finding_recovers(fleet, commands):
    actor = await drained(fleet, commands, "h3")
    await fleet.send(runs_on(["h3"] * 25, time.time() - 50))
    assert [each.closed_reason for each in fleet.pipeline.findings()] == ["recovered"]
    assert await act(*fleet.start(commands.table)) == []
    (listed,) = (await fleet.listed())["hosts"]
    assert (listed["host"], bool(listed["drained"])) == ("h3", True)
    assert listed["summary"].startswith("Host h3 failed 36 of")

    reset = await fleet.post("reset", host="h3")
    assert (await fleet.listed())["hosts"] == []
    assert await act(actor) == ["Release host 'h3'"]
    await fleet.post("undo", id=reset["id"])
    assert await act(actor) == ["Drain host 'h3'"]
    assert commands.calls == ["drain h3 []", "release h3 []", "drain h3 []"]


async def test_only_a_reset_event_after_the_failures_releases(fleet, commands):
    actor = await drained(fleet, commands, "h3")
    await fleet.send([reset_event("h3", time.time() - DAY), reset_event("h3", time.time(), "1")])
    assert await act(actor) == []
    await fleet.send([reset_event("h3", time.time())])
    assert await act(actor) == ["Release host 'h3'"]


async def test_a_reset_that_later_failures_disprove_releases_nothing(fleet, commands):
    actor = await drained(fleet, commands, "h3")
    await fleet.send([reset_event("h3", time.time() - 55)])
    await fleet.send(runs_on(["h3", "h0", "h3"], time.time() - 50, ["h3"]))
    assert await act(actor) == ["Keep host 'h3' drained: it has failed since its reset"]
    assert commands.calls == ["drain h3 []"]


async def test_a_relapse_is_drained_again(fleet, commands):
    actor = await drained(fleet, commands, "h3")
    await fleet.send([reset_event("h3", time.time() - 55)])
    await act(actor)
    await fleet.send(runs_on(["h3"], time.time() - 50, ["h3"]))
    assert await act(actor) == ["Drain host 'h3'"]


async def test_the_record_of_a_release_goes_once_nothing_can_undo_it(fleet, commands, time_machine):
    actor = await drained(fleet, commands, "h3", "h5")
    await fleet.send([reset_event("h3", time.time())])
    await fleet.post("reset", host="h5")
    await act(actor)
    time_machine.move_to(time.time() + 3 * HOUR)
    assert await act(actor) == ["Forget the drain of host 'h3'"]
    assert fleet.stages() == {"h5": "released"}


async def test_the_share_holds_and_a_release_makes_room(fleet, commands):
    for turn, host in enumerate(HOSTS[:3]):  # together, they would be an outage
        await fleet.sicken(host, hosts=HOSTS[turn:], ago=800 - 370 * turn)
    (actor,) = fleet.start(commands.table)
    assert await act(actor) == ["Drain host 'h0'", "Drain host 'h1'"]
    assert await held_back(actor) == [f"Host 'h2': {PAST_THE_SHARE}"]

    reset = await fleet.post("reset", host="h0")
    for step in (await actor.plan()).steps:
        await step.run()
    assert await act(actor) == ["Drain host 'h2'"]
    await fleet.post("undo", id=reset["id"])
    assert await act(actor) == []
    assert await held_back(actor) == [f"Host 'h0': {PAST_THE_SHARE}"]


@pytest.mark.parametrize(
    ("sick_card", "calls", "held"),
    [
        ("card", ["drain h0 [1]", "drain h2 [1]"], []),
        ("host", ["drain h0 []"], [PAST_THE_SHARE]),
        ("ignore", [], ["`sick_card` is set to ignore cards."] * 2),
    ],
)
async def test_a_card_costs_what_it_takes_out(fleet, commands, sick_card, calls, held):
    await fleet.sicken(("h0", "1"), ("h2", "1"), hosts=HOSTS[:5])
    (actor,) = fleet.start(commands.table | {"sick_card": sick_card})
    await act(actor)
    assert sorted(commands.calls) == calls
    assert [each.partition(": ")[2] for each in await held_back(actor)] == held
    assert len((await fleet.listed())["held_back"]) == (sick_card == "host")


async def test_two_projects_share_one_fleet(fleet, commands):
    await fleet.sicken("h0", hosts=HOSTS[:4])
    await fleet.sicken("h1", hosts=HOSTS[:4], project="q")
    actors = fleet.start(commands.table, commands.table | {"project": "q"})
    steps = [step for actor in actors for step in (await actor.plan()).steps]
    outcomes = await asyncio.gather(*(step.run() for step in steps), return_exceptions=True)
    assert list(map(str, outcomes)) == ["None", "another drain has taken the room for h1"]
    assert await held_back(actors[1]) == [f"Host 'h1': {PAST_THE_SHARE}"]


async def test_a_host_that_two_projects_drained_needs_both_resets(fleet, commands):
    for project in "pq":
        await fleet.sicken("h0", hosts=HOSTS[:4], project=project)
    first, second = fleet.start(commands.table, commands.table | {"project": "q"})
    assert [await act(first), await act(second)] == [["Drain host 'h0'"]] * 2
    await fleet.post("reset", host="h0")
    assert await act(first) == ["Release host 'h0' once its other drains end"]
    assert "release h0 []" not in commands.calls
    await fleet.post("reset", host="h0", project="q")
    await act(second)
    assert commands.calls[-1] == "release h0 []"


async def test_an_outage_drains_nothing(fleet, commands):
    await fleet.sicken(*HOSTS)
    assert await act(*fleet.start(commands.table)) == []


async def test_an_old_history_drains_nothing(fleet, commands):
    await fleet.sicken("h3", ago=3 * DAY)
    (actor,) = fleet.start(commands.table)
    assert await act(actor) == []
    assert await held_back(actor) == ["Host 'h3': its last failure is older than 2h."]


async def test_nothing_is_drained_while_the_results_catch_up(fleet, commands):
    (actor,) = fleet.start(commands.table)
    await fleet.sicken("h3", ago=HOUR)
    assert await held_back(actor) == ["Host 'h3': older results are still arriving."]
    await fleet.send(runs_on(HOSTS[:3], time.time() - HOUR / 2))
    assert await held_back(actor) == ["Host 'h3': older results are still arriving."]
    assert await act(actor) == ["Drain host 'h3'"]


async def test_a_reset_releases_while_the_project_does_not_answer(fleet, commands, monkeypatch):
    async def unavailable(*_):
        raise UnavailableError("no worker holds it")

    actor = await drained(fleet, commands, "h3", "h5")
    await fleet.post("reset", host="h3")
    monkeypatch.setattr(fleet.pipeline, "ask", unavailable)
    assert await act(actor) == ["Release host 'h3'"]
    assert await held_back(actor) == ["Any new drain: no worker holds it."]


async def test_a_purge_orphans_no_drain(fleet, commands):
    actor = await drained(fleet, commands, "h3")
    for purged in ({"text": "drained"}, {"text": "command"}, {"everything": True}):
        await fleet.post("purge", **purged)
    assert (await act(actor), fleet.pipeline.projects()) == ([], [])
    (record,) = fleet.pipeline.control.drains()
    assert (record.stage, record.summary) == ("drained", "Its reason was purged.")
    reset = await fleet.post("reset", host="h3")
    assert await act(actor) == ["Release host 'h3'"]
    await fleet.post("undo", id=reset["id"])
    assert await held_back(actor) == ["Host 'h3': the project has no results."]
    await fleet.send(runs_on(HOSTS[4:], time.time()))
    await fleet.send(runs_on(HOSTS[:4], time.time()))
    assert await act(actor) == ["Drain host 'h3'"]


async def test_a_reset_releases_though_the_projects_clock_is_behind_the_drain(fleet, commands):
    actor = await drained(fleet, commands, "h3")
    await fleet.post("purge", everything=True)
    await fleet.send(runs_on(HOSTS, time.time() - 5 * DAY))
    await fleet.post("reset", host="h3")
    assert await act(actor) == ["Release host 'h3'"]


async def test_a_step_that_was_cut_short_is_taken_again(fleet, commands):
    await fleet.sicken("h3")
    for unfinished, finished in (("draining", "drained"), ("releasing", "released")):
        commands.before("exit 1")
        with pytest.raises(ActionError):
            await act(*fleet.start(commands.table))
        assert fleet.stages() == {"h3": unfinished}
        commands.before("")
        await act(*fleet.start(commands.table))
        assert fleet.stages() == {"h3": finished}
        await fleet.post("reset", host="h3")
    assert commands.calls == ["drain h3 []", "release h3 []"]


async def test_a_plan_changes_nothing_and_says_why(fleet, commands):
    await fleet.sicken(("h3", "1"))
    (actor,) = fleet.start(commands.table | {"dry_run": True, "sick_card": "host"})
    (step,) = (await actor.plan()).steps
    assert step.summary == "Drain card '1' of 'h3' with its whole host"
    assert step.text.startswith("Card 1 of h3 failed 18 of 18 results")
    assert (actor.is_dry_run, commands.calls, fleet.stages()) == (True, [], {})
