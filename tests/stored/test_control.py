"""Control records that an earlier release wrote must still hold."""

from pathlib import Path

from whyred.control.records import decode_record
from whyred.control.state import ControlState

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
