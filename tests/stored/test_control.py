"""Control records that an earlier release wrote must still hold."""

from pathlib import Path

from whyred.control.days import Cost
from whyred.control.records import decode_record
from whyred.control.state import ControlState
from whyred.stages.days.closed import ClosedDays

SAMPLE = Path(__file__).with_name("fixtures") / "control-v1.ndjson"


def test_version_1_keeps_its_meaning():
    control = ControlState()
    for line in SAMPLE.read_bytes().splitlines():
        control.put(decode_record(line, SAMPLE.name))
    overrules, purges = control.overrules("p", 1500), control.purges_of("p")
    assert overrules.quarantine_rule("ops", "t5", "bf16").made.author == "ada"
    assert [(each.host, each.device) for each in overrules.resets] == [("h3", "1")]
    assert [(each.run, each.cause) for each in overrules.corrections] == [("7", "host")]
    assert control.overrules("p", 2500).resets == []
    assert (purges.has_run("junk"), purges.has_run("punk")) == (True, False)
    assert (purges.masked_text("a hunter-2000 b"), purges.first_offset(1)) == ("a *** b", 9)
    (drain,) = control.overrules("p", 2500).drains
    assert (drain.node, drain.card, drain.mark, drain.is_holding) == (
        "h4",
        "",
        "5f1c0a9e3b7d2c46",
        True,
    )
    assert [drain.is_ended_by("H4", "1", time) for time in (899, 900)] == [False, True]


def test_a_closed_day_of_version_1_keeps_its_totals():
    control, sample = ControlState(), SAMPLE.with_name("control-v1-day.ndjson")
    control.put(decode_record(sample.read_bytes(), sample.name))
    [(day, totals)] = ClosedDays(control).of("p", 0).items()
    flaky, host = Cost(runs=2, failures=3, hours=0.5, card_hours=4), Cost(1, 4, 1.5, 12)
    assert (day, totals.runs, totals.is_cut) == (20400, 5, True)
    assert totals.outcomes == {"pass": 90, "fail": 7}
    assert dict(totals.causes) == {("flaky",): flaky, ("host",): host}
    assert (totals.tests, totals.hosts) == ([(("ops", "t5", "bf16"), flaky)], [(("h3",), host)])
    assert totals.errors[0][0][1] == "OSError: [Errno 28] No space left on device"
