"""Who may talk to a server, and how much it takes from them."""

from typing import Annotated, Literal

from msgspec import Meta

from whyred.settings.section import Section, Span

Scope = Literal[
    "read", "write", "write-changes", "quarantine", "mute", "correct", "reset", "overrule", "purge"
]
_INCLUDED: dict[Scope, tuple[Scope, ...]] = {
    "write": ("reset",),
    "overrule": ("quarantine", "mute", "correct", "reset"),
}


class Token(Section):
    scope: Annotated[
        Scope | tuple[Scope, ...],
        Meta(description="One of the [scopes](security.md#tokens), or a list of them."),
    ]
    projects: Annotated[
        tuple[str, ...], Meta(min_length=1, description="The projects it covers; `*` is all.")
    ]
    secret: Annotated[str, Meta(description="The token itself, 16 characters or more.")] = ""
    secret_env: Annotated[str, Meta(description="Or the variable that holds it.")] = ""
    secret_file: Annotated[str, Meta(description="Or a file that holds it, read at the start.")] = (
        ""
    )
    name: Annotated[str, Meta(description="Whose it is, for the list of overrules.")] = ""

    def __post_init__(self) -> None:
        if sum(map(bool, (self.secret, self.secret_env, self.secret_file))) != 1:
            raise ValueError("a token needs one of `secret`, `secret_env` and `secret_file`")

    @property
    def scopes(self) -> tuple[Scope, ...]:
        return (self.scope,) if isinstance(self.scope, str) else self.scope

    def allows(self, scope: Scope) -> bool:
        return any(scope == own or scope in _INCLUDED.get(own, ()) for own in self.scopes)

    def covers(self, project: str) -> bool:
        return "*" in self.projects or project in self.projects

    def __repr__(self) -> str:
        return f"Token(scope={self.scope!r}, projects={self.projects!r})"


class Limits(Section):
    """What the gateway refuses."""

    body_megabytes: Annotated[
        int, Meta(ge=1, description="The largest request body, before and after gzip.")
    ] = 64
    pending_megabytes: Annotated[
        int, Meta(ge=1, description="Bodies in progress, past which senders get 429.")
    ] = 256
    projects: Annotated[int, Meta(ge=1, description="Projects within the longest window.")] = 1000
    tests: Annotated[int, Meta(ge=1, description="Tests of one project, likewise.")] = 2_000_000
    hosts: Annotated[int, Meta(ge=1, description="Hosts of one project, likewise.")] = 1_000_000


class Storage(Section):
    """The single process's data folder."""

    keep_results: Annotated[Span, Meta(description="How long raw results stay, for `rebuild`.")] = (
        "35d"
    )
