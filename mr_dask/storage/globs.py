"""The syntax of path patterns: `*`, `?`, `[a-z]`, `[^a]`, `{a,b}` and backslash escapes."""

import fnmatch
import re
from collections.abc import Iterator
from itertools import pairwise

_TOKEN = re.compile(r"\\.|[{,}]")
_ESCAPE = re.compile(r"\\(.)")


def expand_braces(pattern: str) -> Iterator[str]:
    """A pattern for each choice of alternatives. A brace without a partner is just a character."""
    groups: list[list[int]] = []
    for token in _TOKEN.finditer(pattern):
        if token[0] == "{":
            groups.append([token.start()])
        elif token[0] in ",}" and groups:
            groups[-1].append(token.start())
            if token[0] == "}":
                marks = groups.pop()
                if not groups:
                    before, after = pattern[: marks[0]], pattern[token.end() :]
                    for left, right in pairwise(marks):
                        yield from expand_braces(before + pattern[left + 1 : right] + after)
                    return
    yield pattern


def has_wildcards(pattern: str) -> bool:
    return not set("*?[").isdisjoint(_ESCAPE.sub("", pattern))


def unescape(pattern: str) -> str:
    return _ESCAPE.sub(r"\1", pattern)


def compile_name(pattern: str) -> re.Pattern[str]:
    """Matches one name within a folder."""
    pattern = re.sub(r"(?<!\\)\[\^", "[!", pattern)
    pattern = _ESCAPE.sub(lambda escape: re.sub(r"[*?[]", r"[\g<0>]", escape[1]), pattern)
    return re.compile(fnmatch.translate(pattern))
