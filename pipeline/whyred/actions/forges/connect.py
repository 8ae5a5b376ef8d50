"""The forge that a table of settings names."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from whyred.actions.forges.forge import Forge
from whyred.actions.forges.gitea import Gitea
from whyred.actions.forges.github import GitHub
from whyred.actions.forges.gitlab import GitLab
from whyred.actions.forges.tokens import token_reader
from whyred.settings.forges import ForgeSettings

if TYPE_CHECKING:
    from whyred.actions.forges.api import ForgeApi

_KINDS: dict[str, Callable[[ForgeSettings, "ForgeApi"], Forge]] = {
    "github": GitHub,
    "gitea": Gitea,
    "gitlab": GitLab,
}


def connect(settings: ForgeSettings) -> Forge:
    """Raises WhyredError for a missing extra or token. It calls nothing yet."""
    from whyred.actions.forges.api import ForgeApi

    return _KINDS[settings.kind](settings, ForgeApi(settings.api_url, token_reader(settings)))
