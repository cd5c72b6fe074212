"""Hadoop's KeyFieldBasedPartitioner and KeyFieldBasedComparator."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from mr_dask.core.errors import UsageError
from mr_dask.kernel.key_fields import KeyFields
from mr_dask.kernel.routing import Router
from mr_dask.streaming.configuration import Configuration, choose_class

Partitioner: TypeAlias = Callable[[bytes, int], int]

_COUNT = "0*[1-9][0-9]{0,8}"
_PART = re.compile(
    rf"-k({_COUNT})(?:\.({_COUNT}))?[nr]*(?:,([0-9]{{1,9}})(?:\.([0-9]{{1,9}}))?[nr]*)?"
)
_PARTITION_BYTES = 4


class Part(NamedTuple):
    """One `-k` option. By default, the whole key."""

    first_field: int = 1
    first_char: int = 1
    last_field: int = 0
    last_char: int = 0
    numeric: bool = False
    reverse: bool = False


def parse_parts(options: str, setting: str) -> list[Part]:
    """`-n` and `-r` apply to each `-k` that has no letter of its own."""
    words = re.sub(r"-k\s+", "-k", options).split()
    shared = [word for word in words if re.fullmatch("-[nr]+", word)]
    parts = []
    for word in [word for word in words if word not in shared] or ["-k1"] * bool(words):
        if not (match := _PART.fullmatch(word)):
            raise UsageError(
                f"{setting} cannot hold {word!r}.\nUse -n, -r and -kF[.C][nr][,F[.C][nr]]."
            )
        first_field, first_char, last_field, last_char = map(int, match.groups("0"))
        letters = set(word) & {"n", "r"} or set("".join(shared))
        numeric, reverse = "n" in letters, "r" in letters
        parts.append(Part(first_field, first_char or 1, last_field, last_char, numeric, reverse))
    return parts


@dataclass(frozen=True)
class FieldPartitioner:
    fields: KeyFields | None

    def __call__(self, key: bytes, num_reducers: int) -> int:
        # Hadoop goes by way of a Java string, which has no place for bytes that are not UTF-8.
        text = key.decode(errors="replace")
        if self.fields:
            return self.fields.partition_of(text.encode(), num_reducers)
        code = 0
        for unit in memoryview(text.encode("utf-16-le")).cast("H"):
            code = (31 * code + unit) & 0x7FFFFFFF
        return code % num_reducers


@dataclass(frozen=True)
class FieldOrder:
    """The shuffle knows only byte order. So each pair travels as the value of a stand-in key.

    The stand-in is the order bytes of the chosen fields, then the partition of the real key.
    Pairs that tie on the fields therefore stay in input order.
    """

    fields: KeyFields
    partitioner: Partitioner | None
    num_reducers: int

    def stand_ins(self, keys: list[bytes]) -> list[bytes]:
        order_of, count = self.fields.order_of, self.num_reducers
        if self.partitioner and count > 1:
            partitions = [self.partitioner(key, count) for key in keys]
        else:
            partitions = list(map(Router(count).partition_of, keys))
        return [
            order_of(key) + partition.to_bytes(_PARTITION_BYTES)
            for key, partition in zip(keys, partitions, strict=True)
        ]


def partition_of_stand_in(stand_in: bytes, num_reducers: int) -> int:
    return int.from_bytes(stand_in[-_PARTITION_BYTES:])


def read_partitioner(name: str | None, configuration: Configuration) -> Partitioner | None:
    """None for the default, which the kernel applies itself."""
    options = _read_fields("mapreduce.partition.keypartitioner.options", configuration)
    if count := configuration.number("num.key.fields.for.partition", None):
        options = KeyFields([Part(last_field=count)], _separator(configuration))
    choices = {"HashPartitioner": None, "KeyFieldBasedPartitioner": FieldPartitioner(options)}
    return choose_class("-partitioner", name or "HashPartitioner", choices)


def read_comparator(configuration: Configuration) -> KeyFields | None:
    """None for plain byte order."""
    options = _read_fields("mapreduce.partition.keycomparator.options", configuration)
    setting = "mapreduce.job.output.key.comparator.class"
    choices = {"Text$Comparator": None, "KeyFieldBasedComparator": options}
    return choose_class(setting, configuration.text(setting, "Text$Comparator"), choices)


def _read_fields(setting: str, configuration: Configuration) -> KeyFields | None:
    separator = _separator(configuration)
    parts = parse_parts(configuration.text(setting, ""), setting)
    return KeyFields(parts, separator) if parts else None


def _separator(configuration: Configuration) -> bytes:
    return configuration.separator("mapreduce.map.output.key.field.separator")
