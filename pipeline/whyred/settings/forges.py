"""The `[[actions.forges]]` tables of the settings file."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from whyred.settings.section import Section, Span

_PUBLIC_SITES = {"github": "https://github.com", "gitlab": "https://gitlab.com"}
_API_PATHS = {"github": "/api/v3", "gitea": "/api/v1", "gitlab": "/api/v4"}


class ForgeSettings(Section):
    """One project's repository on GitHub, Gitea or GitLab. Links alone need no token."""

    project: Annotated[str, Meta(min_length=1, description="The project whose repository it is.")]
    kind: Annotated[
        Literal["github", "gitea", "gitlab"], Meta(description="`github`, `gitea` or `gitlab`.")
    ]
    repository: Annotated[str, Meta(description="Its path on the forge, such as `acme/ops`.")]
    url: Annotated[
        str,
        Meta(description="The forge's front page. By default, that of github.com or gitlab.com."),
    ] = ""
    token_env: Annotated[str, Meta(description="The variable that holds the token.")] = ""
    token_file: Annotated[
        str, Meta(description="Or a file that holds it. It is read again for each call.")
    ] = ""
    user: Annotated[
        str,
        Meta(description="The token's login. Only a GitHub App's needs it, as `NAME[bot]`."),
    ] = ""
    comments: Annotated[bool, Meta(description="Comment on pull requests that are red.")] = False
    statuses: Annotated[bool, Meta(description="Set a status on pull requests' heads.")] = False
    tickets: Annotated[bool, Meta(description="File tickets for flaky and broken tests.")] = False
    dry_run: Annotated[bool, Meta(description="Only show what would be written.")] = False
    webhook_secret_env: Annotated[
        str, Meta(description="The variable with the secret of [GitHub's webhook](github.md).")
    ] = ""
    status_name: Annotated[
        str, Meta(min_length=1, max_length=100, description="The name of the commit status.")
    ] = "whyred"
    ticket_labels: Annotated[tuple[str, ...], Meta(description="The labels of a new ticket.")] = ()
    max_open_tickets: Annotated[
        int, Meta(ge=0, description="No ticket is filed or reopened while this many are open.")
    ] = 20
    max_tickets_per_hour: Annotated[
        int, Meta(ge=0, description="How many new tickets may be filed in an hour.")
    ] = 5
    settle: Annotated[
        Span,
        Meta(description="How long a finding, or a failure in a running job, must stand first."),
    ] = "2m"
    max_lag: Annotated[
        Span, Meta(description="Nothing is written while the project's clock is further behind.")
    ] = "1d"

    def __post_init__(self) -> None:
        self.url = (self.url or _PUBLIC_SITES.get(self.kind, "")).rstrip("/")
        if not re.fullmatch(r"https?://[^/@?#\s]+(/[^?#\s]*)?", self.url):
            raise ValueError("`url` must be an http:// or https:// address with no password")
        depth = "+" if self.kind == "gitlab" else ""
        if not re.fullmatch(rf"[\w.-]+(/[\w.-]+){depth}", self.repository, re.ASCII):
            raise ValueError("`repository` must be a path such as acme/ops")
        if self.webhook_secret_env and self.kind != "github":
            raise ValueError("`webhook_secret_env` is for GitHub only")
        is_called = self.comments or self.statuses or self.tickets or self.webhook_secret_env
        tokens = bool(self.token_env) + bool(self.token_file)
        if tokens > 1 or (is_called and not tokens):
            raise ValueError("set one of `token_env` and `token_file`")

    @property
    def api_url(self) -> str:
        site = urlsplit(self.url)
        if self.kind == "github" and re.fullmatch(r"github\.com|.+\.ghe\.com", site.netloc):
            return f"{site.scheme}://api.{site.netloc}"
        return self.url + _API_PATHS[self.kind]


def check_distinct(forges: Sequence[ForgeSettings]) -> None:
    """Raises ValueError if two tables would write over each other."""
    written = Counter(
        (f"{kind} {which}", each.repository)
        for each in forges
        for kind, which in (
            *((kind, f"for {each.project}") for kind in ("comments", "statuses", "tickets")),
            ("statuses", f"named {each.status_name}"),
        )
        if getattr(each, kind)
    )
    for (what, repository), times in written.items():
        if times > 1:
            raise ValueError(f"two of `forges` write {what} to {repository}")
