"""The -D settings. One of Hadoop's that is neither read nor known to be harmless is refused."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import parse_size

T = TypeVar("T")

# Names from Hadoop 1, which command lines and scripts still use.
_RENAMED = {
    "dfs.block.size": "dfs.blocksize",
    "fs.s3.awsAccessKeyId": "fs.s3a.access.key",
    "fs.s3.awsSecretAccessKey": "fs.s3a.secret.key",
    "fs.s3n.awsAccessKeyId": "fs.s3a.access.key",
    "fs.s3n.awsSecretAccessKey": "fs.s3a.secret.key",
    "key.value.separator.in.input.line": (
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
    ),
    "map.input.file": "mapreduce.map.input.file",
    "map.input.length": "mapreduce.map.input.length",
    "map.input.start": "mapreduce.map.input.start",
    "map.output.key.field.separator": "mapreduce.map.output.key.field.separator",
    "mapred.input.dir": "mapreduce.input.fileinputformat.inputdir",
    "mapred.input.dir.recursive": "mapreduce.input.fileinputformat.input.dir.recursive",
    "mapred.job.id": "mapreduce.job.id",
    "mapred.job.name": "mapreduce.job.name",
    "mapred.line.input.format.linespermap": "mapreduce.input.lineinputformat.linespermap",
    "mapred.map.max.attempts": "mapreduce.map.maxattempts",
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.map.tasks.speculative.execution": "mapreduce.map.speculative",
    "mapred.max.split.size": "mapreduce.input.fileinputformat.split.maxsize",
    "mapred.min.split.size": "mapreduce.input.fileinputformat.split.minsize",
    "mapred.output.compress": "mapreduce.output.fileoutputformat.compress",
    "mapred.output.compression.codec": "mapreduce.output.fileoutputformat.compress.codec",
    "mapred.output.compression.type": "mapreduce.output.fileoutputformat.compress.type",
    "mapred.output.dir": "mapreduce.output.fileoutputformat.outputdir",
    "mapred.output.key.comparator.class": "mapreduce.job.output.key.comparator.class",
    "mapred.reduce.max.attempts": "mapreduce.reduce.maxattempts",
    "mapred.reduce.tasks": "mapreduce.job.reduces",
    "mapred.reduce.tasks.speculative.execution": "mapreduce.reduce.speculative",
    "mapred.task.id": "mapreduce.task.attempt.id",
    "mapred.task.is.map": "mapreduce.task.ismap",
    "mapred.task.partition": "mapreduce.task.partition",
    "mapred.task.timeout": "mapreduce.task.timeout",
    "mapred.text.key.comparator.options": "mapreduce.partition.keycomparator.options",
    "mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
    "mapred.textoutputformat.separator": "mapreduce.output.textoutputformat.separator",
    "mapred.tip.id": "mapreduce.task.id",
}
_HADOOPS = re.compile(r"(mapreduce|mapred|stream|textinputformat|io|dfs|fs|hadoop)\.")
_SECRET = re.compile(r"fs\..*(key|secret|token|password)", re.IGNORECASE)
# They tune Hadoop's JVMs, queues and shuffle, and change no result.
_HARMLESS = re.compile(
    r"""mapred(uce)?\.(.*\.)?(
        memory\.mb | java\.opts | cpu\.vcores | log\.?level | queue\.?name | priority | tags
        | (map\.output\.compress.*|compress\.map\.output) | (sort|shuffle|merge|ubertask)\..*
        | slowstart\..* | running\.(map|reduce)\.limit | jvm\.num\.?tasks | counters\.(max|limit)
        | (local|system|temp)\.dir | node-label-expression | acl-(view|modify)-job
        | framework\.name | create\.symlink | algorithm\.version | per\.(node|rack)
        | (user\.)?classpath\.(first|precedence) | userlog\..* | profile(\..*)? | user\.name
    )
    | fs\.s3[an]?\.(
        impl | (fast\.upload|multipart|threads|committer|retry|attempts|buffer)(\..*)?
        | connection\.(maximum|(establish\.)?timeout)
    )
    | io\.sort\..* | io\.file\.buffer\.size | dfs\.replication | hadoop\.tmp\.dir
    | stream\.(tmpdir|jobconf\.truncate\.limit)
    | stream\.num\.reduce\.output\.fields  # A misprint in Hadoop's manual, which Hadoop ignores.
    """,
    re.VERBOSE,
)


class Configuration:
    """Settings under their present names. It remembers which of them were asked for."""

    def __init__(self, assignments: Iterable[tuple[str, str]]) -> None:
        self.values: dict[str, str] = {}
        self._unread: dict[str, str] = {}
        for written, value in assignments:
            name = _RENAMED.get(written, written)
            self.values[name], self._unread[name] = value, written

    def text(self, name: str, default: T) -> str | T:
        self._unread.pop(name, None)
        return self.values.get(name, default)

    def number(self, name: str, default: T, least: int = 1) -> int | T:
        if (text := self.text(name, None)) is None:
            return default
        if not re.fullmatch(r"\s*[0-9]{1,10}\s*", text) or not least <= int(text) < 2**31:
            raise self._cannot_be(name, f"Give a whole number from {least} to {2**31 - 1}.")
        return int(text)

    def size(self, name: str) -> int | None:
        """0, which is how Hadoop's defaults say "no bound", reads as not given."""
        text = self.text(name, "0")
        return None if text == "0" else parse_size(text, name)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """The first of `choices` is the default."""
        text = self.text(name, choices[0]).strip().upper()
        if text not in choices:
            raise self._cannot_be(name, f"Give {' or '.join(choices).lower()}.")
        return text

    def flag(self, name: str, default: bool = False) -> bool:
        return self.choice(name, ["TRUE", "FALSE"] if default else ["FALSE", "TRUE"]) == "TRUE"

    def separator(self, name: str) -> bytes:
        text = self.text(name, "\t")
        if not text or "\n" in text or "\r" in text:
            raise self._cannot_be(name, "Give at least one character, and no line break.")
        return os.fsencode(text)

    def for_commands(self) -> dict[str, str]:
        """A store's credentials are kept from commands, whose output might show them."""
        return {name: value for name, value in self.values.items() if not _SECRET.match(name)}

    def refuse_unread(self) -> None:
        lacking = [
            written
            for name, written in self._unread.items()
            if _HADOOPS.match(name) and not _HARMLESS.fullmatch(name)
        ]
        if lacking:
            raise UsageError(
                f"Not supported, and could change the result: -D {', -D '.join(lacking)}.\n"
                "If the job does not depend on it, leave it out or add --allow-any-setting."
            )

    def _cannot_be(self, name: str, remedy: str) -> UsageError:
        return UsageError(f"{name} cannot be {self.values[name]!r}.\n{remedy}")


def as_environment(settings: Mapping[str, object]) -> dict[str, str]:
    """Each setting under its present name and its old one, with `_` for all punctuation."""
    old = {old: settings[name] for old, name in _RENAMED.items() if name in settings}
    named = {**settings, **old}
    return {re.sub("[^0-9A-Za-z]", "_", name): str(value) for name, value in named.items()}


def choose_class(option: str, given: str, choices: Mapping[str, T]) -> T:
    """What stands for a Java class of Hadoop's, named with its package or without."""
    package, _, name = given.strip().rpartition(".")
    if name not in choices or not f"{package or 'org.apache.hadoop'}.".startswith(
        "org.apache.hadoop."
    ):
        raise UsageError(f"{option} {given} is not supported.\nUse one of {', '.join(choices)}.")
    return choices[name]
