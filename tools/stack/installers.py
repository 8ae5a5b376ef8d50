"""Installing from Debian, conda-forge and npm. Each raises StackError where it cannot."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from tools.stack import CACHE, StackError

# Debian's packages start their services unless this script refuses.
_SERVICE_POLICY = Path("/usr/sbin/policy-rc.d")
_REFUSE = "#!/bin/sh\nexit 101\n"
_SERVICES = {"prometheus", "prometheus-alertmanager"}


def one_at_a_time() -> FileLock:
    CACHE.mkdir(exist_ok=True)
    return FileLock(CACHE / "install.lock")


def install_from_debian(packages: Sequence[str]) -> None:
    if not shutil.which("apt-get"):
        raise StackError("there is no apt-get here")
    _update_lists()
    print(f"Installing {', '.join(packages)} from Debian's packages", file=sys.stderr)
    with _services_held():
        _apt_get("install", "--no-install-recommends", *packages)
    if shutil.which("systemctl"):
        for service in _SERVICES.intersection(packages):
            with suppress(StackError):  # a container has systemctl, but no systemd
                _as_root("systemctl", "disable", service)


def conda_prefix(package: str) -> Path:
    return CACHE / "conda" / package.replace("=", "-")


def install_from_conda_forge(package: str) -> None:
    client = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if client is None:
        raise StackError("there is no micromamba, mamba or conda here")
    print(f"Installing {package} from conda-forge", file=sys.stderr)
    channel = ["--override-channels", "--channel", "conda-forge"]
    _run(client, "create", "--yes", "--prefix", str(conda_prefix(package)), *channel, package)


def npm_modules(packages: Sequence[str]) -> Path:
    """The folder for NODE_PATH. Other versions get another."""
    return CACHE / "npm" / sha256(" ".join(packages).encode()).hexdigest()[:12] / "node_modules"


def install_from_npm(npm: Path, packages: Sequence[str]) -> None:
    print(f"Installing {', '.join(packages)} from npm", file=sys.stderr)
    folder = npm_modules(packages).parent
    unfinished = folder.with_suffix(".part")
    for each in (folder, unfinished):
        shutil.rmtree(each, ignore_errors=True)
    unfinished.mkdir(parents=True)
    options = ["--ignore-scripts", "--no-save", "--no-package-lock", "--no-audit", "--no-fund"]
    _run(str(npm), "install", "--prefix", str(unfinished), *options, *packages)
    unfinished.rename(folder)


@cache
def _update_lists() -> None:
    with suppress(StackError):  # one dead source fails the update, and may not matter
        _apt_get("update")


@contextmanager
def _services_held() -> Iterator[None]:
    if _SERVICE_POLICY.exists():
        yield
        return
    _as_root("sh", "-c", 'printf %s "$1" > "$0" && chmod +x "$0"', str(_SERVICE_POLICY), _REFUSE)
    try:
        yield
    finally:
        _as_root("rm", str(_SERVICE_POLICY))


def _apt_get(*arguments: str) -> None:
    apt_get = ["apt-get", "--yes", "--quiet", "--option", "DPkg::Lock::Timeout=300"]
    _as_root("env", "DEBIAN_FRONTEND=noninteractive", *apt_get, *arguments)


def _as_root(*command: str) -> None:
    if os.geteuid() == 0:
        _run(*command)
    elif shutil.which("sudo"):
        _run("sudo", "--non-interactive", *command)
    else:
        raise StackError("installing it takes root")


def _run(*command: str) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        lines = (done.stderr or done.stdout).strip().splitlines()
        raise StackError(lines[-1] if lines else f"{command[0]} failed")
