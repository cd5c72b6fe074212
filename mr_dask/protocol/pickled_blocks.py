"""Blocks of records, each pickled as it arrives, since its owner may change it afterwards.

The classes and functions that the records mention are stored once per block. Those of a script
are pickled whole, which would otherwise cost kilobytes per record.
"""

import io
import pickle
from collections.abc import Iterator
from itertools import pairwise
from types import FunctionType
from typing import Any

from mr_dask.core.attempt import current_attempt

_PROTOCOL = 5


class PickleBuffer:
    def __init__(self) -> None:
        self._start_block()

    def add(self, record: Any) -> int:
        """Returns the bytes now held."""
        self._pickler.clear_memo()
        self._pickler.dump(record)
        self._bounds.append(end := self._records.tell())
        return end

    def take(self) -> bytes:
        """The block of all that was added since the last call."""
        import cloudpickle

        contents = list(self._pickler.definitions), self._bounds, self._records.getvalue()
        self._start_block()
        return bytes(cloudpickle.dumps(contents, _PROTOCOL))

    def _start_block(self) -> None:
        self._records = io.BytesIO()
        self._bounds = [0]
        self._pickler = _Pickler(self._records)


def unpickle_block(block: bytes) -> Iterator[Any]:
    attempt = current_attempt()
    definitions, bounds, records = attempt.classes.loads(block)
    attempt.unpickled_modules.update(each.__module__ for each in definitions)
    pickles = (records[start:end] for start, end in pairwise(bounds))
    if not definitions:
        return map(pickle.loads, pickles)
    return (_Unpickler(record, definitions).load() for record in pickles)


def definition(number: int) -> Any:
    """Stands in a record for one of its block's definitions. Stored files hold this name."""
    raise pickle.UnpicklingError(f"definition {number} is known only within its block")


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, _PROTOCOL)
        self.definitions: dict[Any, int] = {}

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, type | FunctionType) and item is not definition:
            return definition, (self.definitions.setdefault(item, len(self.definitions)),)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, record: bytes, definitions: list[Any]) -> None:
        super().__init__(io.BytesIO(record))
        self._definitions = definitions

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._definitions.__getitem__ if found is definition else found
