from tests.cluster.memory_log import MemoryLog
from whyred.cluster.findings_topic import FindingsView, FindingsWriter
from whyred.events.finding import Finding
from whyred.events.wire import RECORD_BYTES


def finding(name, summary="open", evidence=None):
    return Finding(
        id=name,
        kind="test_broken",
        project="p",
        subject={"test": name},
        opened=2.0,
        since=1.0,
        group=name,
        summary=summary,
        evidence=evidence or {},
    )


async def post(publisher, *findings, expired=()):
    updates = {("p", each.id): each for each in findings} | {("p", name): None for name in expired}
    publisher.draft(["p"], updates)
    await publisher.publish()


def view(records):
    view = FindingsView("findings")
    view.absorb(records)
    current = view.current
    return current.url, {each.id: each.summary for each in current.findings.values()}


async def test_what_a_predecessor_posts_after_waking_is_never_shown():
    log = MemoryLog()
    old, new = FindingsWriter(log, 0, "http://old"), FindingsWriter(log, 7, "http://new")
    await post(old, finding("a"), finding("b"))
    await post(new, finding("a", "closed"), finding("b"))
    await post(old, finding("a"), finding("c"), expired=["b"])
    assert view(log.records) == ("http://new", {"a": "closed", "b": "open"})
    log.compact()
    assert view(log.records) == ("http://new", {"a": "closed", "b": "open"})


async def test_no_finding_goes_missing_at_any_moment_of_a_takeover():
    log = MemoryLog()
    await post(FindingsWriter(log, 0, "http://old"), finding("a"), finding("b"))
    before = log.end
    await post(FindingsWriter(log, 7, "http://new"), finding("a"), finding("b"))
    for end in range(before, log.end + 1):
        assert view(log.records[:end])[1] == {"a": "open", "b": "open"}


async def test_the_topic_keeps_only_what_the_owner_still_has():
    log = MemoryLog()
    await post(FindingsWriter(log, 0, "http://old"), finding("a"), finding("gone"))
    new = FindingsWriter(log, 7, "http://new")
    await post(new, finding("a"), finding("b"))
    await post(new, expired=["b"])
    assert log.live_keys() == {b'[7,"owner"]', b'[7,"project","p"]', b'[7,"finding","p","a"]'}
    assert view(log.records)[1] == {"a": "open"}


async def test_a_finding_too_large_for_a_record_is_shown_without_its_evidence():
    log = MemoryLog()
    await post(FindingsWriter(log, 0, "http://w"), finding("a", evidence={"x": "y" * RECORD_BYTES}))
    assert max(len(record.value) for record in log.records) < RECORD_BYTES
    assert view(log.records)[1] == {"a": "open"}
