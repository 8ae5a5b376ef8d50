"""The order in which pages enter a report's file, which may have no room for all of them."""

from collections import Counter, defaultdict
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from whyred.web.pages.views import HOME

LISTS = (HOME, "findings", "runs", "failures", "tests", "hosts", "heatmap", "errors")
SUBJECTS = ("finding", "test", "host", "error", "run", "change")
# Each list and each kind of subject has a share of the room, and all other views have one together.
_OTHER = "other"
_WEIGHTS = dict.fromkeys(SUBJECTS, 3) | {"run": 6}
# A subject's turn is its rank in its kind. The rest of its lists comes so many turns later.
_TURNS_LATER = 10


class FilePage(NamedTuple):
    project: str
    anchor: str
    page: str
    query: dict[str, str]

    @property
    def goes_on(self) -> bool:
        """Whether it is a later page of a list."""
        return any(key == "start" or key.endswith("offset") for key in self.query)

    @property
    def is_narrowed(self) -> bool:
        """Whether it shows only a part of what another page shows."""
        keys = self.query.keys()
        return bool(keys & {"cause", "device", "state"}) or keys >= {"test", "host"}


class Turn(NamedTuple):
    turn: int
    arrival: int
    share: str
    page: FilePage


class PageQueue:
    """The next page is from the share that has used the least of its room."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[Turn]] = defaultdict(list)
        self._used = Counter[str]()
        self._arrivals = count()
        self.known: dict[str, FilePage] = {}

    def add(self, page: FilePage, turn: int, share: str = "") -> None:
        if page.anchor not in self.known:
            self.known[page.anchor], share = page, share or page.page
            heappush(self._waiting[share], Turn(turn, next(self._arrivals), share, page))

    def add_linked(self, page: FilePage, linking: Turn) -> None:
        self.add(page, linking.turn + _TURNS_LATER, _OTHER if page.is_narrowed else linking.share)

    def pop(self) -> Turn | None:
        shares = [share for share, waiting in self._waiting.items() if waiting]
        return heappop(self._waiting[min(shares, key=self._priority)]) if shares else None

    def charge(self, taken: Turn, size: int) -> None:
        self._used[taken.share] += size

    def _priority(self, share: str) -> tuple[bool, float]:
        """Every project's lists have their first pages before all else."""
        return self._waiting[share][0].turn >= 0, self._used[share] / _WEIGHTS.get(share, 1)
