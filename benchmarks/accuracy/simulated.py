"""The measures on simulated fleets."""

from collections.abc import Callable, Iterator
from itertools import product

from benchmarks.accuracy.fleets import SHAPES, SHAPES_WITH_MESSAGES, fleet, fleet_with_messages
from benchmarks.accuracy.marking import KINDS, MOMENTS, SURE, Marks
from benchmarks.accuracy.repeating import causes_that_differ
from benchmarks.accuracy.world import Shape, World
from whyred.settings import Settings
from whyred.stages.replay import replay


def without_messages(seeds: range) -> Iterator[str]:
    yield from _tables(fleet, SHAPES, seeds)
    calm = Marks()
    for shape in SHAPES:
        world = fleet(shape, seeds[0], calm=True)
        calm.add(world, replay(world.results, Settings()))
    blamed = ("host_failing", "device_failing", "fleet_failing", "host_slow")
    alarms = sum(calm.counts[kind, "wrong"] for kind in blamed)
    yield f"calm fleets: {alarms} findings about hosts, cards or the fleet"


def with_messages(seeds: range) -> Iterator[str]:
    return _tables(fleet_with_messages, SHAPES_WITH_MESSAGES, seeds)


def _tables(
    draw: Callable[[Shape, int], World], shapes: tuple[Shape, ...], seeds: range
) -> Iterator[str]:
    marks, live, restarted, failures = Marks(), 0, 0, 0
    for shape, seed in product(shapes, seeds):
        world = draw(shape, seed)
        replayed = replay(world.results, Settings())
        marks.add(world, replayed)
        if seed == seeds[0]:
            differ = causes_that_differ(world.results, replayed)
            live, restarted = live + differ.live, restarted + differ.restarted
            failures += differ.failures
    yield "| Kind | Precision | Recall | Found | Wrong | Reopened | Runs hit first |"
    yield "| --- " * 7 + "|"
    for kind in KINDS:
        found, plain, wrong, reopened = (
            marks.counts[kind, each] for each in ("found", "plain", "wrong", "reopened")
        )
        if plain or wrong:
            yield (
                f"| `{kind}` | {marks.precision(kind):.2f} | {marks.recall(kind):.2f} "
                f"| {found} of {plain} | {wrong} | {reopened} | {marks.delay(kind):g} |"
            )
    for moment in MOMENTS:
        each = ", ".join(f"{cause} {share:.2f}" for cause, share in marks.by_cause(moment).items())
        yield (
            f"{moment}: cause accuracy {marks.accuracy(moment):.3f} ({each}), "
            f"bad changes' runs excused {marks.excused(moment):.1%}, "
            f"right at a confidence of {SURE} or more {marks.right_when_sure(moment):.1%}"
        )
    yield f"of {failures:,} causes, {live} differ when live and {restarted} after a restart"
