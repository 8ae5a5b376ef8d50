"""What gets into a package or an image: all that whyred needs, and no secret that lies near it."""

import os
import re
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest

from tests.support.checkout import build_context, clone, unignored_files
from tests.support.shared import ROOT

SECRET = b"planted-" + b"secret"
DOCUMENTED = (
    "secrets/ci-token",
    "secrets/slack-webhook-url",
    ".env",
    "prometheus/whyred-token",
    "prometheus/slack-webhook-url",
    "prometheus/rules/password.txt",
)
ELSEWHERE = (
    "token",
    "compose/token",
    "docs/token.md",
    "grafana/dashboards/ours.json",
    "grafana/provisioning/datasources/ours.yml",
    "pipeline/whyred/token",
    "pipeline/whyred/whyred.toml",
    "prometheus/ours.yml",
    "prometheus/rules/ours.yml",
)


def tracked(*folders):
    listing = subprocess.check_output(["git", "ls-files", "-z", *folders], cwd=ROOT, text=True)
    return {name for name in listing.split("\0") if (ROOT / name).is_file()}


@pytest.fixture(scope="module")
def configs():
    return tracked("prometheus", "grafana", "docs/runbook.md")


@pytest.fixture(scope="module")
def sources(configs):
    code = {name for name in unignored_files(ROOT) if name.startswith("pipeline/")}
    return code | configs | {"pyproject.toml", "README.md", "LICENSE"}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = clone(tmp_path_factory.mktemp("checkout"))
    for name in DOCUMENTED + ELSEWHERE:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(b"TOKEN=" + SECRET)
    return folder


@pytest.fixture(scope="module")
def dist(checkout, tmp_path_factory):
    """Both are built from the checkout, and not the wheel from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "build", "--sdist", "--wheel", "-o", folder, checkout]
    subprocess.run(build, check=True)
    return folder


@pytest.mark.slow
def test_git_ignores_the_documented_places(checkout):
    assert unignored_files(checkout) & {*DOCUMENTED, *ELSEWHERE} == {*ELSEWHERE}


@pytest.mark.slow
def test_the_sdist_has_the_sources_alone(dist, sources):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names - {".gitignore"} == sources | {"PKG-INFO"}


@pytest.mark.slow
def test_the_wheel_has_the_package_and_the_configs_alone(dist, sources, configs):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
        assert not [name for name in wheel.namelist() if SECRET in wheel.read(name)]
    code = {name.removeprefix("pipeline/") for name in sources if name.startswith("pipeline/")}
    assert names == code | {f"whyred/_configs/{name}" for name in configs}


@pytest.mark.slow
def test_the_images_context_has_the_sources_alone(checkout, sources):
    # A pattern cannot tell the last from a folder of code. It stays in the build stage.
    others = {"Dockerfile", ".dockerignore", "pipeline/whyred/token"}
    assert build_context(checkout).keys() - others == sources


@pytest.mark.slow
def test_an_editable_install_writes_the_configs_alone(checkout, configs, tmp_path):
    site, out = tmp_path / "site", tmp_path / "out"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site]
    subprocess.run([*pip, "--editable", checkout], check=True)
    (path_file,) = site.glob("*.pth")
    assert path_file.read_text().strip() == str(checkout / "pipeline")
    environment = os.environ | {"PYTHONPATH": str(checkout / "pipeline")}
    subprocess.run([sys.executable, "-m", "whyred", "configs", out], env=environment, check=True)
    assert {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()} == configs


def test_every_extra_that_is_named_exists():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    mention = re.compile(r"""(?:whyred|[ '"]\.|\{source\})\[([a-z][\w, -]*)\]|\bextra `([\w-]+)`""")
    named = {
        (extra.strip(), name)
        for name in tracked(".", ":!tests")
        for found in mention.findall((ROOT / name).read_text(errors="replace"))
        for extra in "".join(found).split(",")
    }
    assert {("worker", "Dockerfile"), ("dev", "Makefile"), ("parquet", "docs/cost.md")} <= named
    assert not [each for each in named if each[0] not in project["optional-dependencies"]]
