"""Copies map output from a retiring worker's store to another."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from typing import Any

from mr_dask.core.sizes import MIB
from mr_dask.tasks.shuffle.map_output import MapOutput
from mr_dask.tasks.shuffle.store import DiskStore, OpenFiles

_PAGE_BYTES = 4 * MIB


def hand_over(
    store: DiskStore, serials: Set[int], call: Callable[[str, tuple[Any, ...]], Any]
) -> list[int]:
    """Returns the serials that the DiskStore behind `call(method, arguments)` now serves."""
    sent: set[int] = set()
    damaged: set[int] = set()
    for shuffle_id, outputs in store.outputs_of(serials).items():
        name, offset = f"{shuffle_id}.{uuid.uuid4().hex}", 0
        for page in _pages(outputs.values()):
            call("receive", (name, offset, page))
            offset += len(page)
        lengths = {serial: output.length for serial, output in outputs.items()}
        damaged.update(call("adopt", (shuffle_id, name, lengths)))
        sent.update(outputs)
    return sorted(sent - damaged)


def _pages(outputs: Iterable[MapOutput]) -> Iterator[bytes]:
    """Zeros stand for bytes that are gone, so that only the outputs which lost them are damaged."""
    page = bytearray()
    with OpenFiles() as files:
        for output in outputs:
            for start in range(0, output.length, _PAGE_BYTES):
                data, size = b"", min(output.length - start, _PAGE_BYTES)
                with suppress(FileNotFoundError):
                    data = files.read(output.file, size, output.offset + start)
                page += data.ljust(size, b"\0")
                if len(page) >= _PAGE_BYTES:
                    yield bytes(page)
                    page.clear()
    if page:
        yield bytes(page)
