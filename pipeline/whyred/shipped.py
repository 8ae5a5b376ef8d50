"""The files that come with whyred and are not code: monitoring's settings, and the runbook."""

import tomllib
from pathlib import Path

RUNBOOK = Path("docs/runbook.md")
_PACKAGE = Path(__file__).resolve().parent


def shipped_files() -> dict[Path, Path]:
    """Return where each file is, by its path in a checkout.

    A wheel has them inside the package. An editable install has them in its checkout, where
    secrets may lie beside them, so only those that pyproject.toml names are taken.
    """
    root = _PACKAGE / "_configs"
    if root.is_dir():
        names = [path.relative_to(root) for path in root.rglob("*") if path.is_file()]
    else:
        root = _PACKAGE.parents[1]
        build = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"][
            "build"
        ]
        named = (Path(pattern.lstrip("/")) for pattern in build["include"])
        names = [name for name in named if not (root / name).is_relative_to(_PACKAGE)]
    return {name: root / name for name in sorted(names)}
