"""The `[actions]` table of the settings file."""

from typing import Annotated

from msgspec import Meta

from whyred.settings.drains import Draining, check_fleets
from whyred.settings.forges import ForgeSettings, check_distinct
from whyred.settings.section import Section, Span


class Actions(Section):
    """What the server does about its verdicts. It does nothing until a table below is given."""

    interval: Annotated[
        Span, Meta(description="How often it compares what should be with what is.")
    ] = "10s"
    drains: Annotated[
        tuple[Draining, ...],
        Meta(description="A way to [drain a project's sick machines](draining.md)."),
    ] = ()
    forges: Annotated[
        tuple[ForgeSettings, ...],
        Meta(
            description="A project's repository, for [comments, statuses and tickets](actions.md)."
        ),
    ] = ()

    def __post_init__(self) -> None:
        check_distinct(self.forges)
        check_fleets(self.drains)
