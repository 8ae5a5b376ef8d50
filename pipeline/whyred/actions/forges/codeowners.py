"""What the forges' CODEOWNERS formats have in common."""

import re

_WORD = re.compile(r"(?:\\.|[^\s\\])+")
_GLOB_PART = re.compile(r"(?<![^/])(?:\*\*/)+|(?<![^/])\*\*$|\*+|\\.|.")
_WILDCARDS = {"*": "[^/]*", "?": "[^/]"}


def words_of(line: str) -> list[str]:
    """Split at spaces that are not escaped. The escapes stay."""
    return _WORD.findall(line)


def without_comment(line: str) -> str:
    return re.split(r"(?<!\\)#", line)[0]


def glob_pattern(glob: str) -> str:
    """Return a regular expression in which only `**` crosses a slash."""

    def translate(part: re.Match[str]) -> str:
        text = part[0]
        if text.endswith("*/"):
            return "(?:[^/]+/)*"
        if text == "**" and part.end() == len(glob) and glob[:-2][-1:] in ("", "/"):
            return ".+"
        return _WILDCARDS.get(text[0]) or re.escape(text[-1])

    return _GLOB_PART.sub(translate, glob)
