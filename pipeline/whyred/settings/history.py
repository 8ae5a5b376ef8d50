"""Settings that shape what is kept of each project."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from whyred.events.times import DAY, span_seconds
from whyred.settings.section import Section, Span

LONGEST_WINDOW_DAYS = 400
Clock = TypeVar("Clock", bound=Any)  # a time, or an array of them


class HostAlias(Section):
    match: Annotated[str, Meta(description="A regular expression for the whole reported name.")]
    host: Annotated[str, Meta(min_length=1, description=r"The name to use; `\1` is a group.")]

    def __post_init__(self) -> None:
        try:
            re.compile(self.match).sub(self.host, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"`match` and `host` do not form a replacement: {error}") from None


def aliased(name: str, aliases: tuple[HostAlias, ...]) -> str:
    for alias in aliases:
        if match := re.fullmatch(alias.match, name):
            return match.expand(alias.host) or name
    return name


class History(Section):
    """Windows, mainline branches and host names."""

    windows: Annotated[
        tuple[Span, ...],
        Meta(min_length=1, max_length=8, description="Results are kept for the longest."),
    ] = ("1h", "24h", "7d", "30d")
    full_results: Annotated[
        int,
        Meta(
            ge=100,
            description="A project's newest results that keep their durations and exact times. "
            "Older passes and skips are summarized.",
        ),
    ] = 5_000_000
    mainline: Annotated[
        tuple[str, ...], Meta(description="Glob patterns of the branches that are mainline.")
    ] = ("main", "master", "trunk", "develop", "release*")
    project_mainline: Annotated[
        dict[str, tuple[str, ...]], Meta(description="Patterns that replace them, by project.")
    ] = {}
    host_aliases: Annotated[
        tuple[HostAlias, ...],
        Meta(description="Map a pod's name to its node or pool. The first match wins."),
    ] = ()

    def __post_init__(self) -> None:
        if self.longest > LONGEST_WINDOW_DAYS * DAY:
            raise ValueError(f"`windows` may reach {LONGEST_WINDOW_DAYS} days at most")

    @property
    def longest(self) -> int:
        return max(map(span_seconds, self.windows))

    def horizon(self, clock: Clock) -> Clock:
        """The start of the oldest day that any window touches. Older results are late."""
        start: Clock = (clock - self.longest) // DAY * DAY
        return start

    def is_mainline(self, project: str, branch: str) -> bool:
        patterns = self.project_mainline.get(project, self.mainline)
        name = branch.removeprefix("refs/heads/")
        return not branch or any(fnmatchcase(name, pattern) for pattern in patterns)

    def real_host(self, reported: str) -> str:
        return aliased(reported, self.host_aliases)
