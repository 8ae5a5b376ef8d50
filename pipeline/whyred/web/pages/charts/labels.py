"""Long names, shortened so that they still differ from one another."""

import re
from collections import Counter, defaultdict
from itertools import groupby

from whyred.events.finding import Json
from whyred.printing.wording import full_name

# A word with the punctuation before it. A long word, such as a hash, makes several.
_WORD = re.compile(r"[\W_]{0,3}[^\W_]{1,12}|[\W_]")
_GAP = "\N{HORIZONTAL ELLIPSIS}"
_AFTER_GAP = re.compile(f"{_GAP}[-_.:/ ]+")


def short_labels(names: list[str], width: int) -> list[str]:
    """Shorten names to `width` characters. One is longer only if it needs that to differ."""
    words = [_WORD.findall(name) for name in names]
    labels = [
        name if len(name) <= width else _shorten(own, places or [0], width)
        for name, own, places in zip(names, words, _telling_places(words), strict=True)
    ]
    while True:
        times = Counter(labels)
        mended = [n if times[label] > 1 else label for n, label in zip(names, labels, strict=True)]
        if mended == labels:
            return labels
        labels = mended


def short_test_labels(tests: list[Json], width: int) -> list[str]:
    """Like `short_labels`. A suite is left out, unless another has a test of that name."""
    bare = [full_name(test | {"suite": ""}) for test in tests]
    times = Counter(bare)
    names = [
        name if times[name] == 1 else full_name(test)
        for name, test in zip(bare, tests, strict=True)
    ]
    return short_labels(names, width)


def _telling_places(names: list[list[str]]) -> list[list[int]]:
    """Return the places at which each name parts from others that began with the same words."""
    places: list[list[int]] = [[] for _ in names]
    alike = [(0, list(range(len(names))))]
    while alike:
        place, group = alike.pop()
        by_word = defaultdict(list)
        for each in group:
            by_word["".join(names[each][place : place + 1])].append(each)
        for each in group if len(by_word) > 1 else ():
            places[each].append(min(place, len(names[each]) - 1))
        alike += [(place + 1, some) for word, some in by_word.items() if word and len(some) > 1]
    return places


def _shorten(words: list[str], telling: list[int], width: int) -> str:
    """Keep the telling words, and as many as fit around the last of them."""
    kept = set(telling)
    sides = [iter(range(telling[-1] + 1, len(words))), iter(range(telling[-1] - 1, -1, -1))]
    while sides:
        side = sides.pop(0)
        place = next(side, None)
        if place is not None and len(_join(words, kept | {place})) <= width:
            kept.add(place)
            sides.append(side)
    return _join(words, kept)


def _join(words: list[str], kept: set[int]) -> str:
    label = "".join(
        "".join(words[place] for place in places) if is_kept else _GAP
        for is_kept, places in groupby(range(len(words)), kept.__contains__)
    )
    return _AFTER_GAP.sub(_GAP, label)
