"""`device_failing`: whether a sick host's failures are confined to some of its cards."""

import math
from collections import Counter

from whyred.judge.state import JudgeState
from whyred.store.entities import Failure, RunPart, Slot

DEVICE_KIND = "device_failing"
Cards = tuple[str, ...]

_STRAYS = 0.05  # the share of failures that are not the sick card's
_CARD_ODDS = math.log(20)
_HOST_ODDS = math.log(3)
_MOST_UNDECIDED = 8


def find_cards(state: JudgeState, failures: dict[RunPart, list[Failure]]) -> Cards | None:
    """Return the cards at fault: () if it is the whole host, and None if it is too early to say.

    Were the host at fault, each card would have failures in step with its share of the results.
    """
    placed = [
        Counter(each.slot.devices for each in some if each.slot.devices)
        for some in failures.values()
    ]
    suspects = sorted({card for some in placed for used in some for card in used})
    if not suspects:
        return ()
    load = _load(state, list(failures))
    all_cards = {card for slot in load for card in slot.devices}
    if all(len(slot.devices) == len(all_cards) for slot in load):
        return ()
    price = math.log(len(all_cards))
    chosen: set[str] = set()
    best = -math.inf
    while len(chosen) < min(len(suspects), max(1, len(all_cards) // 2)):
        fits = {
            card: _fit(chosen | {card}, placed, load) for card in suspects if card not in chosen
        }
        card = max(fits, key=fits.__getitem__)
        fit = fits[card] - price * (len(chosen) + 1)
        if fit <= best + (_CARD_ODDS if best >= _CARD_ODDS else 0):
            break
        chosen.add(card)
        best = fit
    if best >= _CARD_ODDS * len(chosen):
        return tuple(sorted(chosen))
    return () if best <= -_HOST_ODDS or len(failures) >= _MOST_UNDECIDED else None


def inseparable(card: str, failures: list[Failure]) -> list[str]:
    """Other cards that were in use at every one of its failures."""
    common = set.intersection(*(set(failure.slot.devices) for failure in failures))
    return sorted(common - {card})


def results_on(state: JudgeState, card: str, parts: list[RunPart]) -> int:
    return sum(results for slot, results in _load(state, parts).items() if card in slot.devices)


def _load(state: JudgeState, parts: list[RunPart]) -> Counter[Slot]:
    load: Counter[Slot] = Counter()
    for part in parts:
        load.update(
            {slot: n for slot, n in state.indexes.slot_trials(part).items() if slot.devices}
        )
    return load


def _fit(cards: set[str], placed: list[Counter[Cards]], load: Counter[Slot]) -> float:
    """The log likelihood ratio of these cards against the whole host."""
    share = sum(n for slot, n in load.items() if not cards.isdisjoint(slot.devices)) / load.total()
    on_card, stray = math.log((1 - _STRAYS) / share + _STRAYS), math.log(_STRAYS)
    fit = 0.0
    for used in placed:
        hits = sum(times for each, times in used.items() if not cards.isdisjoint(each))
        # A run that failed for some other reason counts as one stray, however much of it failed.
        fit += max(hits * on_card + (used.total() - hits) * stray, stray)
    return fit
