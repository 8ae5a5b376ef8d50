import asyncio
from functools import partial

import pytest

from whyred.actions.actor import ActionError, ActionStep, Plan
from whyred.actions.loop import ActionLoop


class Switches:
    """Turns on each of `wanted`. One in `stuck` raises that error instead."""

    name, project = "switches", "p"

    def __init__(self, wanted, stuck=None, is_dry_run=False):
        self.wanted, self.stuck, self.is_dry_run = wanted, stuck or {}, is_dry_run
        self.on, self.rounds = [], 0

    async def plan(self):
        self.rounds += 1
        off = [each for each in self.wanted if each not in self.on]
        return Plan([ActionStep(each, partial(self._turn_on, each)) for each in off])

    async def _turn_on(self, name):
        if name in self.stuck:
            raise self.stuck[name]
        self.on.append(name)

    async def close(self):
        self.rounds = None


async def states_after_some_rounds(*actors, leads=True):
    clock = Switches([], is_dry_run=True)
    loop = ActionLoop([*actors, clock], lambda: leads, 0.001)
    running = asyncio.create_task(loop.run())
    while clock.rounds < 20:
        await asyncio.sleep(0)
    rounds = [each.rounds for each in actors]
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    assert [each.rounds for each in actors] == [None] * len(actors)
    return loop.states[:-1], rounds


async def test_a_step_that_fails_costs_only_itself():
    actor = Switches("abc", {"b": ActionError("it is locked")})
    [state], _ = await states_after_some_rounds(actor)
    assert (actor.on, state.error, state.steps_taken) == (["a", "c"], "it is locked", 2)
    assert [step.summary for step in state.plan.steps] == ["b"]


async def test_a_rate_limit_or_a_bug_stops_one_actor_and_no_other():
    limited = Switches("abc", {"b": ActionError("slow down", retry_after=3600)})
    faulty, sound = Switches("a", {"a": KeyError("a token")}), Switches("ab")
    states, rounds = await states_after_some_rounds(limited, faulty, sound)
    assert (limited.on, rounds[0], sound.on) == (["a"], 1, ["a", "b"])
    assert [each.error for each in states] == ["slow down", "an internal error: KeyError", ""]


@pytest.mark.parametrize(("is_dry_run", "leads", "shown"), [(True, True, 2), (False, False, 0)])
async def test_a_dry_run_and_a_second_server_change_nothing(is_dry_run, leads, shown):
    actor = Switches("ab", is_dry_run=is_dry_run)
    [state], _ = await states_after_some_rounds(actor, leads=leads)
    assert (actor.on, len(state.plan.steps)) == ([], shown)
