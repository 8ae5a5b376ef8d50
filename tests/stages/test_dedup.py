from tests.support.events import NOW, Stages, Store, lines, result, run_end
from whyred.events.partitioning import partition_key, partition_of
from whyred.events.times import DAY
from whyred.settings import Settings
from whyred.stages.dedup.stage import DedupStage
from whyred.stages.records import Record


def record(offset, sent, arrived=NOW):
    return Record(offset, b"\n".join(sent), arrived)


def test_a_line_that_is_no_event_is_a_dead_letter_with_its_place():
    good = lines([result(), result(test="u")])
    records = [record(4, [b"junk"]), record(5, []), record(7, [good[0], b"", b"[]", good[1]])]
    output = DedupStage(Settings()).process(records)
    places = [(dead.offset, dead.line, dead.value) for dead in output.dead]
    assert places == [(4, 1, b"junk"), (7, 3, b"[]")]
    assert len(output.evidence[0].rows) == 2


def test_results_on_the_wrong_partition_are_forwarded_and_not_counted():
    events = [result(test=f"t{number}") for number in range(40)]
    sent = [b"junk", *lines([run_end(), *events])]
    output = DedupStage(Settings(), 1, 3).process([record(0, sent)])
    homes = [partition_of(partition_key("p", "", event["test"]), 3) for event in events]
    for home in (0, 2):
        assert output.forwards[home] == [
            x for x, h in zip(sent[2:], homes, strict=True) if h == home
        ]
    (batch,) = output.evidence
    assert len(batch.rows) == len(batch.names) == homes.count(1)
    assert len(batch.notices) == 1


def test_records_already_read_are_skipped():
    stage, first = DedupStage(Settings()), record(0, lines([result()]))
    stage.process([first])
    (batch,) = stage.process([first, *[record(1, lines([result(test="u")]))] * 2]).evidence
    assert (len(batch.rows), len(batch.duplicates), stage.next_offset) == (1, 0, 2)


def test_a_result_from_the_future_never_moves_the_clock():
    project = Stages().send([result(time=NOW), result(run="2", time=NOW + 2 * 3600)])
    assert (project.totals.results, project.clock) == (1, NOW)


def test_a_project_that_went_silent_is_forgotten():
    stage, store = DedupStage(Settings()), Store()
    stage.process([record(0, lines([result(project="gone")]))])
    store.save(stage)
    stage.process([record(1, lines([result()]), NOW + 61 * DAY)])
    store.save(stage)
    assert not any(b"gone" in blob for blob in (store.head, *store.blobs.values()))


def test_what_is_in_the_future_does_not_depend_on_the_records_read_with_it():
    early = record(0, lines([result(time=NOW + DAY)]))
    in_time = record(1, lines([result(time=NOW + DAY, run="2")]), NOW + DAY)
    output = DedupStage(Settings()).process([early, in_time])
    assert [dead.offset for dead in output.dead] == [0]
    assert [part[0] for part in output.evidence[0].parts] == ["2"]
