"""A test's results as a strip of marks for each host."""

from collections import Counter, defaultdict
from typing import NamedTuple

from whyred.events.finding import Json
from whyred.queries.ranking import natural_order
from whyred.web.pages.charts.labels import short_labels

_LABEL = 24
_UNFOLDED, _MOST = 20, 220


class Strip(NamedTuple):
    """`host` is empty where it gathers several. Each mark has the place of its middle."""

    host: str
    label: str
    counts: Counter[str]
    causes: Counter[str]
    marks: list[tuple[float, Json]]


class Strips(NamedTuple):
    """The last of `shown` may gather `gathered` hosts. `folded` has the worst of them singly."""

    shown: list[Strip]
    gathered: int
    folded: list[Strip]
    mark_width: float


def strips(test: Json, window: str) -> Strips:
    """Lay them out worst first. All share one axis, so a breakage lines up across them."""
    width = 100 / max(len(test["history"]), 1)
    marks = defaultdict(list)
    for age, result in enumerate(test["history"]):
        marks[result["host"]].append((round(100 - (age + 0.5) * width, 3), result))

    def gather(name: str, label: str, some: list[Json]) -> Strip:
        strip = Strip(name, label, Counter(), Counter(), [])
        for each in some:
            strip.counts.update(each["windows"][window])
            strip.causes.update(each["causes"])
            strip.marks.extend(marks[each["host"]])
        return strip

    hosts = sorted(test["hosts"], key=lambda each: natural_order(each["host"]))
    hosts.sort(key=lambda each: (-each["windows"][window]["failed"], each["host"] not in marks))
    labels = short_labels([each["host"] for each in hosts[:_MOST]], _LABEL)
    own = [gather(each["host"], label, [each]) for each, label in zip(hosts, labels, strict=False)]
    if len(hosts) <= _UNFOLDED + 1:
        return Strips(own, 0, [], round(width, 3))
    others = hosts[_UNFOLDED:]
    shown = [*own[:_UNFOLDED], gather("", f"{len(others):,} other hosts", others)]
    return Strips(shown, len(others), own[_UNFOLDED:], round(width, 3))
