"""The `[alerting]` table of the settings file."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta

from whyred.settings.section import Section

Glob = Annotated[str, Meta(description="A glob pattern. Left out, it matches anything.")]
_PATTERNS = ("project", "kind", "suite", "test", "variant", "host", "platform", "branch")


class Owner(Section):
    """A finding is this owner's if it has every key that is given here, and all of them match."""

    owner: Annotated[str, Meta(min_length=1, description="The value of the `owner` label.")]
    project: Glob = ""
    kind: Glob = ""
    suite: Glob = ""
    test: Glob = ""
    variant: Glob = ""
    host: Glob = ""
    platform: Glob = ""
    branch: Glob = ""

    def owns(self, keys: Mapping[str, str]) -> bool:
        return all(
            key in keys and fnmatchcase(keys[key], pattern)
            for key in _PATTERNS
            if (pattern := getattr(self, key))
        )


class Alerting(Section):
    """Owners, links and caps on series."""

    url: Annotated[
        str,
        Meta(
            description="The server as people reach it, for links in alerts and dashboards. "
            "By default, the address that Prometheus scrapes."
        ),
    ] = ""
    owners: Annotated[
        tuple[Owner, ...], Meta(description="Who is told of a finding. The first match wins.")
    ] = ()
    max_findings: Annotated[
        int, Meta(ge=0, description="Open findings exported for each project and kind.")
    ] = 100
    max_tests: Annotated[int, Meta(ge=0, description="Tests exported by one process.")] = 100
    max_errors: Annotated[int, Meta(ge=0, description="Errors exported by one process.")] = 100
    max_hosts: Annotated[int, Meta(ge=0, description="Hosts exported by one process.")] = 1000
    max_cards: Annotated[int, Meta(ge=0, description="Cards exported by one process.")] = 2400
    max_platforms: Annotated[int, Meta(ge=0, description="Platforms exported by one process.")] = (
        100
    )

    def __post_init__(self) -> None:
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")

    def owner_of(self, keys: Mapping[str, str], platforms: Sequence[str] = ()) -> str:
        """A finding on several `platforms` matches a pattern for any one of them."""
        each = [{**keys, "platform": platform} for platform in platforms] or [{**keys}]
        return next((rule.owner for rule in self.owners if any(map(rule.owns, each))), "")
