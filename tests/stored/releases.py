"""Earlier releases, installed from this repository's history."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.shared import ROOT

# Oldest first. Every upgrade test runs once for each.
RELEASES = [
    "ef8aa81",
]


class Release:
    """One commit in an environment of its own. Skips the test where git does not have it.

    It borrows the libraries of the tests' environment, and pip adds any that those lack.
    """

    def __init__(self, commit, folder):
        source = _export(commit, folder / "source")
        environment = folder / "venv"
        venv.create(environment, symlinks=True)
        self.python = environment / "bin" / "python"
        self.whyred = (str(environment / "bin" / "whyred"),)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        subprocess.run([*pip, "install", "--quiet", f"{source}[worker]"], check=True)

        locate = [self.python, "-c", "import whyred; print(*whyred.__path__)"]
        loaded = Path(subprocess.check_output(locate, text=True).strip())
        assert _modules(loaded) == _modules(source / "pipeline" / "whyred")
        assert loaded.is_relative_to(environment)


def _export(commit, folder):
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip(f"needs git and the project's history, to install the release {commit}")
    found = subprocess.run(["git", "cat-file", "-t", commit], cwd=ROOT, capture_output=True)
    if found.returncode:
        cause = found.stderr.decode().partition("\n")[0]
        pytest.skip(f"needs the commit {commit}, which a shallow clone lacks ({cause})")
    archive = folder.with_suffix(".zip")
    subprocess.run(["git", "archive", "--output", archive, commit], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, folder)
    return folder


def _modules(package):
    return {path.relative_to(package): path.read_bytes() for path in package.rglob("*.py")}
