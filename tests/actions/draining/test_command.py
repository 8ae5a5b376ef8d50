"""Running the operator's commands."""

import msgspec
import psutil
import pytest

from tests.support.draining import HOSTS, act, held_back
from tests.support.waiting import wait_for
from whyred.actions.actor import ActionError
from whyred.actions.draining.command import CommandWay
from whyred.events.errors import WhyredError
from whyred.settings.actions import Actions
from whyred.settings.drains import Draining


async def failure_of(fleet, table):
    await fleet.sicken("h3")
    with pytest.raises(ActionError) as raised:
        await act(*fleet.start(table))
    return str(raised.value)


@pytest.mark.parametrize(
    "name", ["-rf", "a b", "a;b", "$(a)", "a,b", "n[1-9]", "../a", "a\n", "a\0", "é", "a" * 300]
)
def test_an_odd_name_never_reaches_a_command(commands, name):
    way = CommandWay(msgspec.convert({"project": "p"} | commands.table, Draining))
    assert way.refusal(name, "") == way.refusal("gpu-7.lab", name) != ""
    assert way.refusal("gpu-7.lab", "0000:3b:00.0") == ""


async def test_an_odd_name_costs_only_itself(fleet, commands):
    await fleet.sicken("--all", "h3", hosts=["--all", *HOSTS[:6]])
    (actor,) = fleet.start(commands.table | {"aliases": [{"match": r"h(\d)", "host": r"node\1"}]})
    await act(actor)
    assert commands.calls == ["drain node3 []"]
    assert await held_back(actor) == ["Host '--all': that name is not safe to give to a command."]


async def test_a_command_gets_the_reason_and_no_other_secret(fleet, commands, monkeypatch):
    monkeypatch.setenv("WHYRED_TOKEN", "of the server")
    monkeypatch.setenv("CI_TOKEN", "of the command")
    commands.before('echo "$WHYRED_TOKEN|$CI_TOKEN|$WHYRED_PROJECT|$WHYRED_REASON" >&2; exit 9')
    message = await failure_of(fleet, commands.table | {"pass_env": ["CI_TOKEN"]})
    assert "drain for h3 exited with status 9: |***|p|Host h3 failed 36 of 36 results" in message


async def test_only_the_end_of_a_long_output_is_shown(fleet, commands):
    commands.before(r"seq 300000; printf '\033[2J\377 the end'; exit 1")
    message = await failure_of(fleet, commands.table)
    assert message.endswith("300000 \\x1b[2J\ufffd the end")
    assert len(message) < 1300


async def test_a_command_that_hangs_is_stopped_with_its_children(fleet, commands):
    commands.before("sleep 600 & echo $!; wait")
    message, _, child = (await failure_of(fleet, commands.table | {"timeout": "2s"})).rpartition(
        " "
    )
    assert message.endswith("was stopped after 2s:")

    def is_gone():
        try:
            return psutil.Process(int(child)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(is_gone)


async def test_status_3_leaves_the_host_alone_and_uses_none_of_the_share(fleet, commands):
    await fleet.sicken("h3", hosts=HOSTS[:4])
    commands.before("exit 3")
    (actor,) = fleet.start(commands.table)
    await act(actor)
    assert "someone else has decided about it" in (await held_back(actor))[0]
    commands.before("")
    await fleet.sicken("h1", hosts=HOSTS[:3], ago=0)
    assert await act(actor) == ["Drain host 'h1'"]
    await fleet.post("reset", host="h3")
    assert (await act(actor), commands.calls) == (["Note the reset of host 'h3'"], ["drain h1 []"])


@pytest.mark.parametrize(
    ("table", "error"),
    [
        ({"release": ["no-such-program"]}, "no program 'no-such-program'"),
        ({"pass_env": ["NO_SUCH_VARIABLE"]}, "NO_SUCH_VARIABLE, which is not set"),
    ],
)
async def test_what_is_missing_stops_the_start(fleet, commands, table, error):
    with pytest.raises(WhyredError, match=error):
        fleet.start(commands.table | table)


@pytest.mark.parametrize(
    ("tables", "error"),
    [
        ([{"way": "command", "drain": ["a"]}], "both `drain` and `release`"),
        ([{"drain": ["a"]}], "`drain` has no meaning"),
        ([{"sick_card": "card"}], "cannot drain one card"),
        ([{"context": "ci"}], "needs `kubeconfig`"),
        ([{}, {}], "same `project` and `fleet`"),
    ],
)
def test_settings_that_cannot_work_are_refused(tables, error):
    drains = [{"project": "p", "way": "kubernetes"} | each for each in tables]
    with pytest.raises(msgspec.ValidationError, match=error):
        msgspec.convert({"drains": drains}, Actions)
