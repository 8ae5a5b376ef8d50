import pytest

from tests.support.forges.acting import Clock, Judged, Rounds
from tests.support.forges.gitea import GiteaServer
from tests.support.forges.github_repository import GitHubRepository
from tests.support.forges.gitlab import GitLabStandIn
from tests.support.forges.relay import GiteaRelay

# So that a few comments or tickets take several pages.
PAGE_SIZE = 2


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with GiteaServer(tmp_path_factory.mktemp("gitea"), PAGE_SIZE) as server:
        yield server


@pytest.fixture
def site(request, monkeypatch):
    """An empty repository: on GitHub's stand-in, unless the test asks for another forge."""
    kind = getattr(request, "param", "github")
    if kind == "gitea":
        site = GiteaRelay(request.getfixturevalue("gitea").new_repository())
    else:
        site = GitHubRepository() if kind == "github" else GitLabStandIn()
    site.largest_page = PAGE_SIZE
    monkeypatch.setenv("FORGE_TOKEN", site.token)
    with site:
        yield site


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def start(site, clock):
    """Call it with an actor's class, its source of verdicts, and settings of the forge."""
    started = []

    def start(kind, verdicts, **settings):
        started.append(Rounds(kind, site, verdicts, clock, **settings))
        return started[-1]

    yield start
    for each in started:
        await each.actor.close()


@pytest.fixture
async def judge(gateway):
    return Judged(await gateway())
