"""What each overrule does, through the API of the single process."""

import json
import time

import pytest

from tests.support.app import answer_of, gateway  # noqa: F401
from tests.support.fleet import FLAKE, of_change, one_run, troubled_history
from whyred.settings import Settings
from whyred.settings.server import Token
from whyred.web.pipeline import PIPELINE

NOVEL = "RuntimeError: the frobnicator is out of widgets"


async def send(client, events):
    response = await client.post("/api/v1/events", data="\n".join(map(json.dumps, events)))
    assert response.status == 202, await response.text()
    while client.app[PIPELINE]._backlog:
        await answer_of(client, "summary")


async def tell(client, action, status=200, headers=None, **fields):
    body = {"author": "ada", "reason": "seen by hand", "project": "p"} | fields
    response = await client.post(f"/api/v1/{action}", json=body, headers=headers)
    assert response.status == status, await response.text()
    return await response.json()


async def gate(client, run):
    return (await answer_of(client, "run", run=run))["gate"]["decision"]


async def causes(client, run):
    return [each["cause"] for each in (await answer_of(client, "run", run=run))["failures"]]


async def finding(client, kind):
    await answer_of(client, "summary")
    return next(iter((await answer_of(client, "findings", kind=kind))["findings"]), None)


@pytest.fixture
async def client(gateway):  # noqa: F811
    client = await gateway()
    await send(client, troubled_history())
    return client


async def test_a_quarantined_test_fails_no_gate_until_that_is_undone(client):
    await send(client, of_change("7", "own", {"t5": NOVEL}))
    await send(client, of_change("8", "both", {"t5": NOVEL, "t6": "KeyError: 'x'"}))
    assert await gate(client, "own") == "fail"
    made = await tell(client, "quarantine", test="t5")
    assert (made["subject"], made["author"]) == ({"suite": "ops", "test": "t5"}, "ada")
    assert [await gate(client, run) for run in ("own", "both")] == ["pass", "fail"]
    assert (await answer_of(client, "change", change="7"))["gate"]["decision"] == "pass"
    listed = (await answer_of(client, "quarantine"))["tests"]
    assert [(each["test"], "overrule" in each) for each in listed] == [("t0", False), ("t5", True)]
    undone = await tell(client, "undo", id=made["id"], author="bo")
    assert (undone["state"], undone["undone"]["author"]) == ("undone", "bo")
    assert await gate(client, "own") == "fail"
    assert (await answer_of(client, "overrules"))["overrules"] == []
    assert (await answer_of(client, "overrules", state="all"))["overrules"] == [undone]


async def test_a_test_that_is_kept_out_is_not_excused(client):
    await send(client, of_change("7", "flaked", {"t0": FLAKE}))
    assert await gate(client, "flaked") == "pass"
    await tell(client, "quarantine", test="t0")
    await tell(client, "quarantine", test="t0", keep_out=True)
    assert (await gate(client, "flaked"), await causes(client, "flaked")) == ("fail", ["flaky"])
    answer = await answer_of(client, "quarantine")
    assert (answer["tests"], [each["test"] for each in answer["kept_out"]]) == ([], ["t0"])
    listed = (await answer_of(client, "overrules"))["overrules"]
    assert [each["kind"] for each in listed] == ["keep_out"]


async def test_an_overrule_expires(client, monkeypatch):
    await send(client, of_change("7", "own", {"t5": NOVEL}))
    await tell(client, "quarantine", test="t5", **{"for": "2h"})
    later = time.time() + 7201
    monkeypatch.setattr(client.app[PIPELINE]._scheduler, "_clock", lambda: later)
    assert await gate(client, "own") == "fail"


async def test_a_muted_finding_stays_open_and_leaves_the_series_that_alerts(client):
    sick = await finding(client, "host_failing")
    made = await tell(client, "mute", finding=sick["id"])

    async def series():
        lines = (await (await client.get("/metrics")).text()).splitlines()
        return [line.partition("{")[0] for line in lines if 'kind="host_failing",host' in line]

    assert (await finding(client, "host_failing"))["muted"]["reason"] == "seen by hand"
    assert await series() == ["whyred_muted_finding_info"]
    await tell(client, "undo", id=made["id"])
    assert await series() == ["whyred_finding_info"]


async def test_a_correction_sets_the_cause_and_teaches_its_error(client):
    await send(client, of_change("7", "first", {"t5": NOVEL}))
    made = await tell(client, "correct", run="first", test="t5", cause="host")
    await send(client, of_change("8", "alike", {"t6": NOVEL}, host="h1"))
    await send(client, of_change("9", "other", {"t5": "KeyError: 'x'"}))
    assert [await causes(client, run) for run in ("first", "alike")] == [["host"], ["host"]]
    assert [await gate(client, run) for run in ("first", "alike", "other")] == [
        *("rerun", "rerun", "fail")
    ]
    await tell(client, "undo", id=made["id"])
    assert await gate(client, "first") == "fail"


async def test_a_taught_flake_does_not_excuse_a_change_that_fails_every_time(client):
    await send(client, of_change("7", "first", {"t5": NOVEL}))
    await tell(client, "correct", run="first", test="t5", cause="flaky")
    await send(client, of_change("8", "once", {"t5": NOVEL}))
    await send(client, of_change("9", "elsewhere", {"t6": NOVEL}))
    assert [await gate(client, run) for run in ("once", "elsewhere")] == ["pass", "fail"]
    for run in range(3):
        await send(client, of_change("10", f"always-{run}", {"t5": NOVEL}, host=f"h{run}"))
    assert await gate(client, "always-2") == "fail"


async def test_a_taught_breakage_ends_when_mainline_passes(client):
    now = time.time()
    await send(client, of_change("7", "first", {"t5": NOVEL}, at=now - 40))
    await tell(client, "correct", run="first", test="t5", cause="broken")
    await send(client, of_change("8", "during", {"t5": NOVEL}, at=now - 30))
    await send(client, one_run("mended", at=now - 20, branch="main", commit="fix"))
    await send(client, of_change("9", "after", {"t5": NOVEL}, at=now - 10))
    assert [await gate(client, run) for run in ("during", "after")] == ["pass", "fail"]


async def test_a_flake_that_was_the_changes_fault_is_no_longer_excused(client):
    await send(client, of_change("7", "flaked", {"t0": FLAKE}))
    await tell(client, "correct", run="flaked", test="t0", cause="change")
    assert await gate(client, "flaked") == "fail"
    [listed] = (await answer_of(client, "quarantine"))["tests"]
    assert listed["signatures"] == []


async def test_a_reset_closes_a_finding_and_its_undoing_opens_it_again(client):
    made = await tell(client, "reset", host="h3")
    assert await finding(client, "host_failing") is None
    await tell(client, "undo", id=made["id"])
    assert (await finding(client, "host_failing"))["host"] == "h3"


@pytest.mark.parametrize(
    ("action", "fields", "status", "error"),
    [
        ("reset", {"host": "h3", "device": "9"}, 404, "has no card '9': its cards are '0', '1'"),
        ("reset", {"host": "h9"}, 404, "no window has the host 'h9'"),
        ("quarantine", {"test": "nope"}, 404, "no window has the test 'nope'"),
        ("quarantine", {"test": "(job)", "suite": ""}, 400, "is no test"),
        ("quarantine", {"test": "t1", "reason": " "}, 400, "`reason`: it is blank"),
        ("quarantine", {"test": "t1", "for": "soon"}, 400, "`for`: give a span"),
        ("quarantine", {"test": "t1", "for": "99999d"}, 400, "at most 3650d"),
        ("quarantine", {"test": "t1", "author": ""}, 400, "give an `author`"),
        ("mute", {"finding": "f"}, 404, "no window has the finding"),
        ("correct", {"run": "run-1", "test": "t1", "cause": "host"}, 404, "has no failure of"),
        ("correct", {"run": "run-0", "test": "t0", "cause": "luck"}, 400, "`cause`"),
        ("undo", {"id": "x"}, 404, "there is no overrule"),
        ("purge", {}, 400, "exactly one of"),
        ("purge", {"text": "abc"}, 400, "`text`"),
        ("purge", {"run": "nope"}, 404, "no window has the run"),
        ("purge", {"everything": True, "project": "typo"}, 404, "there is no project"),
    ],
)
async def test_a_refusal_says_why_and_stores_nothing(client, action, fields, status, error):
    assert error in (await tell(client, action, status, **fields))["error"]
    assert client.app[PIPELINE].control.records() == []


async def test_each_action_needs_its_own_scope(gateway):  # noqa: F811
    scopes = ("read", "write", "write-changes", "quarantine", "mute", "correct", "reset")
    scopes += ("overrule", "purge")
    tokens = [Token(scope=s, projects=("p",), secret=f"{s:-<16}", name=s) for s in scopes]
    tokens.append(Token(scope=("overrule", "purge"), projects=("q",), secret=f"{'other':-<16}"))
    client = await gateway(Settings(tokens=tuple(tokens)))
    bodies = {
        "quarantine": {"test": "t", "suite": ""},
        "mute": {"finding": "f"},
        "correct": {"run": "1", "test": "t", "cause": "host"},
        "reset": {"host": "h"},
        "purge": {"run": "1"},
    }
    allowed = {action: set() for action in bodies}
    for scope in (*scopes, "other"):
        login = {"Authorization": f"Bearer {scope:-<16}"}
        for action, body in bodies.items():
            fields = body | {"project": "p", "reason": "why not"}
            if (await client.post(f"/api/v1/{action}", json=fields, headers=login)).status != 403:
                allowed[action].add(scope)
    assert allowed == {
        "quarantine": {"quarantine", "overrule"},
        "mute": {"mute", "overrule"},
        "correct": {"correct", "overrule"},
        "reset": {"reset", "overrule", "write"},
        "purge": {"purge"},
    }
    *_, made = client.app[PIPELINE].control.records()
    assert (made.made.author, made.made.token) == ("overrule", "overrule")
    await tell(client, "undo", 403, {"Authorization": f"Bearer {'mute':-<16}"}, id=made.id)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "OWN", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "OWN"}, 303),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 303),
    ],
)
async def test_only_our_own_page_may_send_the_form(client, headers, status):
    own = str(client.make_url(""))
    headers = {name: text.replace("OWN", own) for name, text in headers.items()}
    address, typed = "/overrule?action=reset&host=h3", {"reason": "new disk", "author": "ada"}
    response = await client.post(address, data=typed, headers=headers, allow_redirects=False)
    assert (response.status, len(client.app[PIPELINE].control.records())) == (status, status == 303)
