from tests.support.answers import ask, project_of, raise_finding
from tests.support.events import START, result
from whyred.events.times import DAY
from whyred.settings import Settings
from whyred.settings.advice import Advice


def pool(platform, hosts, time=START):
    return [
        result(host=f"{platform}{n}", platform=platform, test=f"t{c}", devices=[str(c)], time=time)
        for n in range(hosts)
        for c in range(4)
    ]


def drained(project):
    advice = ask(project, "drain")
    return [
        [fault["host"] + fault.get("device", "") for fault in advice[key]]
        for key in ("hosts", "cards", "held_back")
    ]


def test_each_platform_gives_up_its_share_oldest_first():
    project = project_of(pool("a", 8) + pool("b", 4) + pool("c", 1))
    for age, host in enumerate(["a5", "a1", "a3", "b0", "b1", "c0"]):
        raise_finding(project, "host_failing", START + age, host=host)
    assert drained(project) == [["a5", "a1", "b0"], [], ["a3", "b1", "c0"]]


def test_a_card_costs_its_part_of_a_host():
    project = project_of(pool("a", 2))
    for age, card in enumerate("012"):
        raise_finding(project, "device_failing", START + age, host="a0", device=card)
    assert drained(project) == [[], ["a00", "a01"], ["a02"]]


def test_a_drained_host_covers_its_cards_and_closed_findings_do_not_count():
    project = project_of(pool("a", 8))
    raise_finding(project, "device_failing", host="a0", device="1")
    raise_finding(project, "host_failing", host="a0")
    project.findings.close(raise_finding(project, "host_failing", host="a1"), "recovered", START)
    assert drained(project) == [["a0"], [], []]


def test_retired_hosts_do_not_widen_the_share():
    project = project_of(
        pool("a", 20) + [event | {"run": "2"} for event in pool("a", 2, START + 3 * DAY)]
    )
    raise_finding(project, "host_failing", host="a0")
    assert ask(project, "drain")["pools"] == {"a": 2}
    assert drained(project) == [[], [], ["a0"]]


def quarantined(settings=None, **query):
    project = project_of([result()], settings)
    raise_finding(project, "test_flaky", suite="s", test="flaky", variant="bf16")
    raise_finding(project, "test_flaky", suite="", test="(job)")
    raise_finding(project, "test_slow", suite="s", test="slow")
    for branch in ("main", "release"):
        raise_finding(project, "test_broken", suite="s", test="both", branch=branch)
    raise_finding(project, "test_broken", suite="s", test="arm", branch="main", platform="arm")
    return [(t["test"], t["variant"]) for t in ask(project, "quarantine", **query)["tests"]]


def test_quarantine_lists_each_flaky_or_broken_test_once():
    assert quarantined() == [("arm", ""), ("both", ""), ("flaky", "bf16")]
    assert quarantined(Settings(advice=Advice(quarantine_broken=False))) == [("flaky", "bf16")]


def test_quarantine_leaves_out_what_is_broken_elsewhere():
    assert quarantined(branch="release") == quarantined(platform="x86") == quarantined()[1:]
