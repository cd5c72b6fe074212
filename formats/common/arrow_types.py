"""Ways through Arrow's nested types."""

from collections.abc import Callable, Iterator

import pyarrow
from pyarrow import types


def is_list(kind: pyarrow.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def as_schema(struct: pyarrow.StructType) -> pyarrow.Schema:
    # Given the struct itself, pyarrow would end each name at its first NUL.
    return pyarrow.schema(list(struct))


def retyped(
    kind: pyarrow.DataType, change: Callable[[pyarrow.DataType], pyarrow.DataType]
) -> pyarrow.DataType:
    """The type with each of its leaves changed."""

    def changed(field: pyarrow.Field) -> pyarrow.Field:
        return field.with_type(retyped(field.type, change))

    if types.is_struct(kind):
        return pyarrow.struct(map(changed, kind))
    if types.is_map(kind):
        return pyarrow.map_(changed(kind.key_field), changed(kind.item_field), kind.keys_sorted)
    if types.is_large_list(kind):
        return pyarrow.large_list(changed(kind.value_field))
    if is_list(kind):
        return pyarrow.list_(changed(kind.value_field), getattr(kind, "list_size", -1))
    if types.is_dictionary(kind):
        return pyarrow.dictionary(kind.index_type, retyped(kind.value_type, change), kind.ordered)
    return change(kind)


def leaves(array: pyarrow.Array) -> Iterator[pyarrow.Array]:
    """The flat arrays that a nested one is made of."""
    if types.is_struct(array.type):
        for field in array.flatten():
            yield from leaves(field)
    elif types.is_map(array.type):
        yield from leaves(array.cast(pyarrow.list_(array.type.field(0))))
    elif is_list(array.type):
        yield from leaves(array.flatten())
    else:
        yield array
