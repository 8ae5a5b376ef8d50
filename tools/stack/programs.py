"""The programs that the tests need, and where each comes from when it is not on PATH."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from tools.stack import StackError, installers


class MissingProgramError(StackError):
    """The message says how to get it."""


class Program(NamedTuple):
    """`paths` are other names on PATH, or whole paths. `conda` is a package on conda-forge.

    `npm` holds libraries for Node, which are found as the folder that holds them.
    """

    debian: tuple[str, ...] = ()
    conda: str = ""
    npm: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    # Only tests marked `long` need it, and they install it themselves.
    is_large: bool = False


PROGRAMS = {
    "java": Program(("default-jdk-headless",)),
    "javac": Program(("default-jdk-headless",)),
    "keytool": Program(("default-jdk-headless",)),
    "mvn": Program(("maven",)),
    "kcat": Program(("kcat",), paths=("kafkacat",)),
    "openssl": Program(("openssl",)),
    "jq": Program(("jq",)),
    "curl": Program(("curl",)),
    "prometheus": Program(("prometheus",)),
    "promtool": Program(("prometheus",)),
    "alertmanager": Program(("prometheus-alertmanager",), paths=("prometheus-alertmanager",)),
    "amtool": Program(("prometheus-alertmanager",)),
    "chromium": Program(("chromium",), paths=("chromium-browser", "google-chrome")),
    "go": Program(("golang-go",)),
    "g++": Program(("g++",)),
    "cmake": Program(("cmake",)),
    "ctest": Program(("cmake",)),
    "googletest": Program(
        ("libgtest-dev",),
        paths=(
            "/usr/include/gtest/gtest.h",
            "/usr/local/include/gtest/gtest.h",
            "/opt/homebrew/include/gtest/gtest.h",
        ),
    ),
    "mpirun": Program(("openmpi-bin",)),
    "torchrun": Program(conda="pytorch-cpu", is_large=True),
    "python3.9": Program(conda="python=3.9"),
    "npm": Program(("npm",)),
    "node": Program(("nodejs",), paths=("nodejs",)),
    # Later versions of jsdom need a newer Node than Debian 12 has.
    "grafana-data": Program(npm=("@grafana/data@11.6.14", "jsdom@22.1.0")),
    "gitea": Program(conda="gitea"),
    "etcd": Program(conda="etcd"),
    "kube-apiserver": Program(conda="kubernetes-server"),
    "act": Program(conda="act"),
    "docker-compose": Program(conda="docker-compose"),
}


def find(name: str) -> Path | None:
    program = PROGRAMS[name]
    if program.npm:
        modules = installers.npm_modules(program.npm)
        return modules if modules.exists() else None
    for candidate in (name, *program.paths):
        if Path(candidate).is_absolute() and Path(candidate).exists():
            return Path(candidate)
        if (found := shutil.which(candidate)) and not _is_dead_shim(Path(found)):
            return Path(found)
    if program.conda and (found := shutil.which(name, path=_conda_bin(program))):
        return Path(found)
    return None


def require(name: str) -> Path:
    """Where a program is, after installing it if need be. Raises MissingProgramError."""
    if found := find(name):
        return found
    program = PROGRAMS[name]
    # Before the lock, which installing npm takes too.
    npm = require("npm") if program.npm else None
    with installers.one_at_a_time():
        problem = None if find(name) else _install(program, npm)
    if found := find(name):
        return found
    if program.npm:
        advice = f"let npm install {' '.join(program.npm)}"
    elif program.conda:
        advice = f"put it on PATH, or install conda-forge's {program.conda}"
    else:
        advice = f"put it on PATH, or run `apt-get install {' '.join(program.debian)}`"
    raise MissingProgramError(f"needs {name}: {advice} ({problem})")


def _install(program: Program, npm: Path | None) -> str:
    if os.environ.get("WHYRED_TEST_NO_INSTALL"):
        return "WHYRED_TEST_NO_INSTALL is set"
    try:
        if npm:
            installers.install_from_npm(npm, program.npm)
        elif program.conda:
            installers.install_from_conda_forge(program.conda)
        else:
            installers.install_from_debian(program.debian)
    except StackError as error:
        return str(error)
    return "its package lacks it"


def _is_dead_shim(path: Path) -> bool:
    """pyenv puts every version's programs on PATH, and runs only those of the chosen one."""
    if path.parent.name != "shims":
        return False
    return subprocess.run([path, "--version"], capture_output=True, check=False).returncode != 0


def _conda_bin(program: Program) -> Path:
    return installers.conda_prefix(program.conda) / "bin"
