import pytest

from tests.support.forges.github_actions import SECRET, ActionsStandIn


@pytest.fixture
def github(monkeypatch, tmp_path):
    with ActionsStandIn() as github:
        monkeypatch.setenv("GITHUB_TOKEN", github.token)
        monkeypatch.setenv("HOOK_SECRET", SECRET)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("WHYRED_TOKEN", raising=False)
        yield github


@pytest.fixture
def hooked(github):
    """Settings with the webhook on."""
    return f"""
        [actions]
        interval = "1s"
        [[actions.forges]]
        project = "p"
        kind = "github"
        repository = "acme/ops"
        url = "{github.url}"
        token_env = "GITHUB_TOKEN"
        webhook_secret_env = "HOOK_SECRET"
    """
