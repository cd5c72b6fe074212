"""Which hosts hold each block of a file. fsspec has no word for this, so providers say."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mr_dask.core.errors import InputError
from mr_dask.storage.location import describe_failure
from mr_dask.storage.status import FileStatus


@dataclass(frozen=True)
class BlockLocation:
    """A range of a file's stored bytes, and the hosts that each hold a copy."""

    offset: int
    length: int
    hosts: Sequence[str]


Provider: TypeAlias = Callable[[Any, str], Iterable[BlockLocation]]


def register_block_locations(protocol: str, provider: Provider) -> None:
    """Have `provider(filesystem, path)` give the blocks of the files of an fsspec protocol."""
    _providers[protocol] = provider


def locate_blocks(file: FileStatus) -> Sequence[BlockLocation]:
    """Empty if the file's filesystem has no provider."""
    location = file._location
    for protocol in location.protocols:
        if protocol in _providers and file.length:
            try:
                return tuple(_providers[protocol](location.fs, location.path))
            except OSError as error:
                raise InputError(
                    f"{file.path}: its blocks cannot be located ({describe_failure(error)}).\n"
                    "Check that its filesystem can be reached."
                ) from None
    return ()


def bytes_by_host(blocks: Iterable[BlockLocation]) -> dict[str, int]:
    """What each host holds of these blocks, the most first."""
    held: Counter[str] = Counter()
    for block in blocks:
        held.update(dict.fromkeys(block.hosts, block.length))
    return dict(held.most_common())


def _ask_webhdfs(fs: Any, path: str) -> list[BlockLocation]:
    try:
        reply = fs._call("GETFILEBLOCKLOCATIONS", path=path).json()
    except (ValueError, NotImplementedError):  # An older server does not know the operation.
        reply = fs._call("GET_BLOCK_LOCATIONS", path=path).json()
        return [
            BlockLocation(
                block["startOffset"],
                block["block"]["numBytes"],
                tuple(node["hostName"] for node in block["locations"]),
            )
            for block in reply["LocatedBlocks"]["locatedBlocks"]
        ]
    return [
        BlockLocation(block["offset"], block["length"], tuple(block["hosts"]))
        for block in reply["BlockLocations"]["BlockLocation"]
    ]


_providers: dict[str, Provider] = {"webhdfs": _ask_webhdfs}
