"""The `[[actions.drains]]` tables of the settings file."""

from typing import Annotated, Literal

from msgspec import Meta

from whyred.settings.history import HostAlias
from whyred.settings.section import Section, Span


class Draining(Section, kw_only=True):
    project: Annotated[str, Meta(min_length=1, description="Whose sick machines to drain.")]
    way: Annotated[
        Literal["kubernetes", "command"],
        Meta(description="`kubernetes` cordons the node, and `command` runs your commands."),
    ]
    dry_run: Annotated[bool, Meta(description="Only show what it would do.")] = False
    fleet: Annotated[
        str,
        Meta(
            description="Tables with the same name here act on the same machines. By default it "
            "is the `way`. Change it only while nothing is drained."
        ),
    ] = ""
    sick_card: Annotated[
        Literal["card", "host", "ignore"] | None,
        Meta(
            description="Drain the `card` or its `host`, or `ignore` it. The default is `card` for "
            "a command, and `host` for Kubernetes, which cannot drain a card."
        ),
    ] = None
    max_age: Annotated[
        Span, Meta(description="A machine whose last failure is older than this is not drained.")
    ] = "2h"
    timeout: Annotated[Span, Meta(description="For one command or request.")] = "60s"
    kubeconfig: Annotated[
        str, Meta(description="The path of a kubeconfig file. By default, the pod's own account.")
    ] = ""
    context: Annotated[str, Meta(description="In that file. By default its current one.")] = ""
    drain: Annotated[
        tuple[str, ...],
        Meta(description="A program and its arguments. The host and the card are added to them."),
    ] = ()
    release: Annotated[tuple[str, ...], Meta(description="The same, run after a reset.")] = ()
    pass_env: Annotated[
        tuple[str, ...], Meta(description="The server's variables that those commands also get.")
    ] = ()
    aliases: Annotated[
        tuple[HostAlias, ...],
        Meta(description="Map a host's name to its node's or runner's. The first match wins."),
    ] = ()

    def __post_init__(self) -> None:
        is_command = self.way == "command"
        foreign = ("kubeconfig", "context") if is_command else ("drain", "release", "pass_env")
        if given := next((key for key in foreign if getattr(self, key)), None):
            raise ValueError(f'`{given}` has no meaning with `way = "{self.way}"`')
        if is_command and not (self.drain and self.release):
            raise ValueError("give both `drain` and `release`")
        if self.context and not self.kubeconfig:
            raise ValueError("`context` needs `kubeconfig`")
        if self.sick_card == "card" and not is_command:
            raise ValueError('Kubernetes cannot drain one card: `sick_card` is "host" or "ignore"')
        self.fleet = self.fleet or self.way
        self.sick_card = self.sick_card or ("card" if is_command else "host")


def check_fleets(tables: tuple[Draining, ...]) -> None:
    if len({(each.project, each.fleet) for each in tables}) < len(tables):
        raise ValueError("two tables of `drains` have the same `project` and `fleet`")
    if len({(each.fleet, each.way) for each in tables}) > len({each.fleet for each in tables}):
        raise ValueError("two tables of `drains` have the same `fleet`, and another `way`")
