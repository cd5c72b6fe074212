"""What the built-in aggregators share: a field of each value, and an accumulator as the state."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from numbers import Integral
from typing import Any, ClassVar, TypeAlias

from mr_dask.aggregators.base import Aggregator
from mr_dask.core.errors import UsageError
from mr_dask.core.showing import brief
from mr_dask.kernel.accumulators import Accumulator
from mr_dask.kernel.states import States

Field: TypeAlias = str | int | None

_WITHOUT_FIELDS = str, bytes, int, float, type(None)
_MAX_NAMES_SHOWN = 20


class FieldAggregator(Aggregator):
    _field: Field = None
    _states: ClassVar[type[States]] = States

    def __init__(self, field: Field = None) -> None:
        if is_whole(field):
            self._field = int(field)  # type: ignore[arg-type]
        elif isinstance(field, str):
            self._field = field
        elif field is not None:
            remedy = "Give a name or an index into each value, or leave it out for the whole value."
            if callable(field):
                remedy = "Give a name or an index into each value, and compute that in the mapper."
            raise self._wrong_argument("field", field, remedy)

    @abstractmethod
    def _accumulator(self) -> Accumulator: ...

    def start(self) -> Any:
        return self._accumulator()

    def add(self, state: Any, value: Any) -> Any:
        state.add(self._item_of(value))
        return state

    def merge(self, state: Any, later_state: Any) -> Any:
        state.absorb(later_state.pack())
        return state

    def finish(self, state: Any) -> Any:
        return state.result()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def _arguments(self) -> list[str]:
        return [] if self._field is None else [repr(self._field)]

    def _item_of(self, value: Any) -> Any:
        if (field := self._field) is None:
            return value
        if not isinstance(value, _WITHOUT_FIELDS):
            if isinstance(field, str) and field in getattr(type(value), "_fields", ()):
                return getattr(value, field)
            with suppress(LookupError, TypeError, ValueError):
                return value[field]
            has_attributes = isinstance(field, str) and not isinstance(value, Mapping)
            if has_attributes and not callable(item := getattr(value, str(field), callable)):
                return item
        raise self._refusal(f"found no field {field!r} in {brief(value)}", _fields_of(value))

    def _not_a_number(self, item: Any) -> UsageError:
        remedy = "Yield numbers, or write an Aggregator of your own for such values."
        if isinstance(item, str | bytes):
            remedy = "That is text. Convert it in the mapper, with int() or float()."
        elif isinstance(item, timedelta):
            remedy = "Convert it in the mapper, with total_seconds()."
        elif self._field is None and isinstance(item, Mapping | tuple | list):
            remedy = _fields_of(item)
        return self._refusal(f"needs numbers, and got {brief(item)}", remedy)

    def _refusal(self, problem: str, remedy: str) -> UsageError:
        return UsageError(f"{self!r} {problem}.\n{remedy}")

    def _wrong_argument(self, name: str, given: Any, remedy: str) -> UsageError:
        return UsageError(f"{type(self).__name__}'s {name} cannot be {brief(given)}.\n{remedy}")


def is_whole(given: Any) -> bool:
    return isinstance(given, Integral) and not isinstance(given, bool)


def _fields_of(value: Any) -> str:
    """A remedy, which says what this value has."""
    names = list(getattr(value, "_fields", None) or getattr(value, "__dataclass_fields__", ()))
    if isinstance(value, Mapping):
        names = list(value)
    if names:
        shown = ", ".join(map(brief, names[:_MAX_NAMES_SHOWN]))
        more = ", ..." * (len(names) > _MAX_NAMES_SHOWN)
        return f"Give one of its fields: {shown}{more}. Where a value has none, yield None in it."
    if isinstance(value, tuple | list) and value:
        return f"Give an index from 0 to {len(value) - 1} as the field."
    return "Leave the field out to use the whole value, or yield a dict that has it."
