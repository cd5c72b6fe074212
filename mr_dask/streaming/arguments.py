"""The command line of Hadoop Streaming."""

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mr_dask.core.errors import UsageError

_SINGLE = {
    "output", "mapper", "combiner", "reducer", "numReduceTasks", "inputformat", "outputformat",
    "partitioner", "io", "inputreader",
}  # fmt: skip
_REPEATED = {
    "input", "file", "files", "cacheFile", "archives", "cacheArchive", "cmdenv", "D", "conf",
}  # fmt: skip
_FLAGS = {"verbose", "lazyOutput"}
_ALIASES = {"jobconf": "D", "additionalconfspec": "conf"}
# These also take every later word that is not an option, as a shell's glob gives them.
_GREEDY = {"input", "file", "cmdenv"}
_REFUSED = {
    "fs": "Write whole URLs in -input and -output.",
    "dfs": "Write whole URLs in -input and -output.",
    "jt": "Name the cluster with --scheduler.",
    "libjars": "Java classes cannot run here. If the job uses none, leave the option out.",
    "input-format": "Name Hadoop's class, as in -inputformat SequenceFileInputFormat.",
    "mapdebug": "Leave it out. A failure shows the end of the command's stderr.",
    "reducedebug": "Leave it out. A failure shows the end of the command's stderr.",
    "background": "Use --detach, or the shell's &.",
}
# Commas part the paths of one option, except inside a password or a glob's braces.
_PATH = re.compile(r"(?:://[^/:,]*:[^/]*@|\{[^{}]*(?:\{[^{}]*\}[^{}]*)*\}|[^,])+")
_IN_QUERY = re.compile(r"https?://[^?]*\?|://[^?]*\?[\w.%-]+=")
_URL = re.compile(r"(?:\w+::)*\w+://")


@dataclass
class Arguments:
    """Hadoop's options by name, without the dash, and in `others` the words that are not its."""

    options: dict[str, list[str]] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)

    def one(self, name: str) -> str | None:
        return self.options[name][0] if name in self.options else None

    def every(self, *names: str) -> list[str]:
        return [value for name in names for value in self.options.get(name, ())]

    def assignments(self, name: str) -> list[tuple[str, str]]:
        """The NAME=VALUE words of an option."""
        found = [word.partition("=") for word in self.every(name)]
        for left, equals, _ in found:
            if not left or not equals:
                raise UsageError(f"-{name} cannot be {left + equals!r}.\nWrite -{name} NAME=VALUE.")
        return [(left, right) for left, _, right in found]


@dataclass(frozen=True)
class OwnOptions:
    """What the command adds to Hadoop's options.

    Attributes:
        settings: Those that its options stand for, which win over -D.
        reading: Arguments for the input format.
        running: Arguments for the Job.
    """

    settings: Mapping[str, str] = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)
    running: Mapping[str, Any] = field(default_factory=dict)
    storage_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    combine: bool = False
    overwrite: bool = False
    hadoop_part_names: bool = False
    allow_any_setting: bool = False


def split_paths(given: str) -> list[str]:
    """A signed URL keeps its commas, up to the next URL or the next local file that exists."""
    paths: list[str] = []
    start = 0
    for piece in _PATH.finditer(given):
        is_in_query = paths and _IN_QUERY.search(paths[-1])
        if is_in_query and not _URL.match(piece[0]) and not glob.glob(piece[0].partition("#")[0]):
            paths[-1] = given[start : piece.end()]
        else:
            paths.append(piece[0])
            start = piece.start()
    return paths


def parse_arguments(words: Sequence[str]) -> Arguments:
    """Options come in any order, and with one dash or two."""
    arguments = Arguments()
    left = list(reversed(words))
    while left:
        word = left.pop()
        name = word.removeprefix("-").removeprefix("-") if word.startswith("-") else None
        if word.startswith("-D") and word != "-D":
            left.append(word[2:])
        name = "D" if word.startswith("-D") else _ALIASES.get(name or "", name)
        if name in _REFUSED:
            raise UsageError(f"{word} is not supported.\n{_REFUSED[name]}")
        if name in _FLAGS:
            arguments.options[name] = []
        elif name in _SINGLE or name in _REPEATED:
            _take_values(name, left, arguments.options.setdefault(name, []))
        elif name in ("help", "info"):
            arguments.others.append("--help")
        elif name and len(name) > 1 and not word.startswith("--"):
            raise UsageError(f"There is no option {word}.\nSee mr-dask streaming --help.")
        else:
            arguments.others.append(word)
    return arguments


def _take_values(name: str, left: list[str], values: list[str]) -> None:
    if not left or left[-1].startswith("-"):
        raise UsageError(f"-{name} lacks its value.\nSee mr-dask streaming --help.")
    if values and name in _SINGLE:
        raise UsageError(f"-{name} is given twice.\nKeep one.")
    values.append(left.pop())
    while name in _GREEDY and left and not left[-1].startswith("-"):
        values.append(left.pop())
