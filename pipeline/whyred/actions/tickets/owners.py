"""Who owns a test, by the repository's CODEOWNERS."""

import asyncio
import re
from collections.abc import Iterable

from whyred.actions.forges.forge import Forge, OwnerFinder, unless_gone
from whyred.readers.selectors import pytest_selector

_MOST_OWNERS = 10
# A user, a team or a group. An address and a role cannot be mentioned.
_HANDLE = re.compile(r"@\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_SOURCE_FILE = re.compile(
    r".+/[^/]+\.\w{1,6}|[^/]+\.(py|[cm]?[jt]sx?|rb|rs|go|c|cc|cpp|cu|java|kt|cs|php|sh)"
)


async def read_codeowners(forge: Forge) -> OwnerFinder:
    for path in forge.codeowners_paths:
        if (text := await unless_gone(forge.read_file(path))) is not None:
            return await asyncio.to_thread(forge.parse_codeowners, text)
    return lambda path: []


def owners_of(find: OwnerFinder, paths: Iterable[str]) -> list[str]:
    owners = (owner for path in dict.fromkeys(paths) if path for owner in find(path))
    return list(dict.fromkeys(filter(_HANDLE.fullmatch, owners)))[:_MOST_OWNERS]


def file_of(selector: str, suite: str, repository: str) -> str:
    """Return a test's path from the repository's root, as its runner's conventions have it."""
    if " -run " in selector:
        package = selector.partition(" -run ")[0]
        # Only the package is known, and a module is usually named for its repository.
        root = re.search(rf"(^|/){re.escape(repository.rpartition('/')[2])}(/v\d+)?(/|$)", package)
        folder = package[root.end() :] if root else package.partition("/")[2]
        return f"{folder}/package_test.go".lstrip("/")
    if java := re.fullmatch(r"([\w.]+)(\$[\w$]*)?#\w+", selector):
        return f"src/test/java/{java[1].replace('.', '/')}.java"
    if target := re.match(r"@*//([\w./-]*):", suite):
        return f"{target[1]}/BUILD".lstrip("/")
    for name in (selector.partition("::")[0], suite):
        if _SOURCE_FILE.fullmatch(path := name.replace("\\", "/").removeprefix("./")):
            return path.lstrip("/")
    is_module = re.fullmatch(r"[a-z_]\w*(\.\w+)*", suite)
    return pytest_selector(suite, "").partition("::")[0] if is_module else ""
