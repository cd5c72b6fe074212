"""The forms that a mapper, combiner or reducer can take, beyond a plain function."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, overload

from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import is_whole_number

if TYPE_CHECKING:
    import pyarrow

T_co = TypeVar("T_co", covariant=True)

Pair: TypeAlias = tuple[Any, Any]
Pairs: TypeAlias = Iterable[Pair] | None
PairFunction: TypeAlias = Callable[[Any, Any], Pairs]
# Keys and values: each an Arrow or NumPy array, or a tuple of arrays. Values may be one scalar.
Columns: TypeAlias = tuple[Any, Any]
BatchResults: TypeAlias = "Iterable[Columns | pyarrow.RecordBatch] | None"
BatchFunction: TypeAlias = "Callable[[pyarrow.RecordBatch], BatchResults]"


class Stateful:
    """Each attempt works on its own deep copy of the instance that the job was given."""

    def setup(self) -> None:
        """Called before the attempt's first record."""

    def cleanup(self) -> Pairs:
        """Called after the attempt's last record. It may yield more pairs."""
        return None


class Mapper(Stateful, ABC):
    """A mapper with state."""

    @abstractmethod
    def map(self, key: Any, value: Any) -> Pairs:
        """Yield the pairs for one record."""


class Reducer(Stateful, ABC):
    """A reducer or combiner with state."""

    @abstractmethod
    def reduce(self, key: Any, values: Any) -> Pairs:
        """Yield the pairs for one key. `values` can be read once."""


class BatchMapper:
    """A function over Arrow record batches, as `@batch_mapper` marks it."""

    def __init__(self, function: BatchFunction, batch_size: int | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.batch_size = function, batch_size

    def __call__(self, batch: pyarrow.RecordBatch) -> BatchResults:
        return self.function(batch)

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchMapper, (self.function, self.batch_size)


@overload
def batch_mapper(function: BatchFunction, *, batch_size: int | None = None) -> BatchMapper: ...
@overload
def batch_mapper(*, batch_size: int | None = None) -> Callable[[BatchFunction], BatchMapper]: ...
def batch_mapper(function: BatchFunction | None = None, *, batch_size: int | None = None) -> Any:
    """Make a mapper of `function(batch)`, which yields `(keys, values)` as whole arrays.

    It may also yield a RecordBatch, for its rows with the key None. With `batch_size`, each batch
    but a task's last has that many rows.
    """
    if not (batch_size is None or (is_whole_number(batch_size) and batch_size > 0)):
        raise UsageError(f"batch_size cannot be {batch_size!r}.\nGive a positive whole number.")
    if function is None:
        return functools.partial(batch_mapper, batch_size=batch_size)
    if not callable(function):
        raise UsageError(
            f"batch_mapper cannot take {function!r}.\n"
            "Put @batch_mapper or @batch_mapper(batch_size=64) above a function."
        )
    return BatchMapper(function, batch_size)


class Stream(Protocol[T_co]):
    """Closing it stops whatever makes its items."""

    def __iter__(self) -> Iterator[T_co]: ...

    def close(self) -> None: ...


class Pipe:
    """A step that may run programs."""

    def _programs(self) -> Any:
        """For a checkpoint: something that changes whenever they do."""


class PipeMapper(Pipe, ABC):
    """A mapper that takes a task's whole input as one stream, as an external command does."""

    @abstractmethod
    def pipe(self, batches: Iterator[pyarrow.RecordBatch]) -> Stream[Columns]: ...


class PipeReducer(Pipe, ABC):
    """A reducer or combiner that takes sorted pairs as one stream, as an external command does.

    As a reducer it runs once per task. As a combiner it runs once per spill and partition, and
    what it yields is sorted again within that partition.
    """

    @abstractmethod
    def pipe(self, pairs: Iterator[Pair]) -> Stream[Pair]: ...


AnyMapper: TypeAlias = PairFunction | Mapper | BatchMapper | PipeMapper
AnyReducer: TypeAlias = PairFunction | Reducer | PipeReducer
