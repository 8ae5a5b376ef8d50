"""The physical cards that a process can use, from the variables that hide the others.

A container runtime passes some cards in and numbers them from 0. A vendor's runtime then picks
among those by index. Each layer's indices are resolved through the layer before it.
"""

import re
from collections.abc import Mapping

from whyred.events import limits

# Each vendor's variables, outermost first.
_NVIDIA = ("NVIDIA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_ASCEND = ("ASCEND_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES")
_AMD = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
# A container numbers its cards in the host's order, whatever the order in which they are listed.
_CONTAINER_LAYERS = (_NVIDIA[0], _ASCEND[0])
_CARD = re.compile(r"\d{1,4}|(GPU|MIG)-[\w/-]{1,60}|\d{1,4}:\d{1,4}", re.ASCII)
_RANGE = re.compile(r"(\d{1,3})-(\d{1,3})", re.ASCII)

VARIABLES = ("WHYRED_DEVICES", *_NVIDIA, *_ASCEND, *_AMD)


def visible_devices(environ: Mapping[str, str]) -> tuple[str, ...]:
    """Slots or UUIDs. Empty where no variable narrows the cards, or they cannot be told."""
    if stated := environ.get("WHYRED_DEVICES"):
        return tuple(stated.replace(",", " ").split())[: limits.DEVICES]
    amd = _AMD
    if _AMD[0] in environ and _AMD[1] not in environ:
        # HIP also obeys CUDA's variable.
        amd = (_AMD[0], _NVIDIA[1])
    for outer, inner in (_ASCEND, amd, _NVIDIA):
        if outer in environ or inner in environ:
            passed_in, picked = _cards(environ.get(outer)), _cards(environ.get(inner))
            cards = _resolve(passed_in, picked, renumbered=outer in _CONTAINER_LAYERS)
            if cards or (outer in environ and inner in environ):
                return tuple(dict.fromkeys(cards))[: limits.DEVICES]
    return ()


def _cards(value: str | None) -> list[str] | None:
    """None if the value hides no card."""
    if value is None or value.strip().lower() == "all":
        return None
    cards: list[str] = []
    for part in map(str.strip, value.split(",")):
        if span := _RANGE.fullmatch(part):
            cards += map(str, range(int(span[1]), int(span[2]) + 1))
        elif _CARD.fullmatch(part):
            cards.append(str(int(part)) if part.isdigit() else part)
        else:
            # The runtimes stop at the first entry that names no card, such as -1 or `none`.
            break
    return cards


def _resolve(outer: list[str] | None, inner: list[str] | None, *, renumbered: bool) -> list[str]:
    if outer is None or inner is None:
        return outer or inner or []
    if renumbered and len(outer) > 1:
        # UUIDs do not tell the host's order.
        outer = sorted(outer, key=int) if all(map(str.isdigit, outer)) else []
    if any(card.isdigit() and int(card) >= len(outer) for card in inner):
        return []
    return [outer[int(card)] if card.isdigit() else card for card in inner]
