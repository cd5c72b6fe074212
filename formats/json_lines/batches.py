"""JSON lines as Arrow batches, with the values that reading them one by one gives."""

from collections.abc import Sequence

import pyarrow
import pyarrow.compute
import pyarrow.json

from mr_dask.formats.common.arrow_types import as_schema, leaves, retyped
from mr_dask.formats.common.record_batches import FEW_ROWS
from mr_dask.formats.common.shapes import EXACT_IN_A_FLOAT
from mr_dask.kernel.lines import Block

# Arrow's parser recurses, and has no limit of its own.
_MAX_OPENINGS = 10_000
_MAX_GROWTH = 6


def batch_of_lines(blocks: Sequence[Block]) -> pyarrow.RecordBatch | None:
    """Parsed by Arrow. None unless that is sure to agree with Python's parser."""
    try:
        lines = pyarrow.concat_arrays(list(map(_lines_of, blocks)))
        lines = pyarrow.compute.ascii_trim(lines, " \t")
        lines = lines.filter(pyarrow.compute.binary_length(lines).cast(pyarrow.bool_()))
        if not _look_like_objects(lines) or _are_sparse(lines):
            return None
        text = _joined(lines)
        table = _parse(text, None)
        schema = as_schema(retyped(pyarrow.struct(list(table.schema)), _timestamp_as_text))
        if schema != table.schema:
            table = _parse(text, schema)
        table.validate(full=True)
    except (pyarrow.ArrowException, RecursionError):
        return None
    batches = table.to_batches()
    if [len(batch) for batch in batches] != [len(lines)]:
        return None
    return None if _has_huge_floats(batches[0]) else batches[0]


def _lines_of(block: Block) -> pyarrow.Array:
    buffers = [None, *map(pyarrow.py_buffer, block.buffers()[1])]
    lines = pyarrow.Array.from_buffers(pyarrow.string(), len(block), buffers)
    lines.validate(full=not block.ascii)
    return lines


def _look_like_objects(lines: pyarrow.Array) -> bool:
    """Arrow ignores line breaks. But no value can span `}`, a break and `{`, so if every line
    begins and ends like an object and there are as many objects as lines, each line is one."""
    compute = pyarrow.compute
    braced = compute.and_(compute.starts_with(lines, "{"), compute.ends_with(lines, "}"))
    if not compute.all(braced).as_py():
        return False
    long = lines.filter(compute.greater(compute.binary_length(lines), _MAX_OPENINGS))
    openings = compute.add(compute.count_substring(long, "["), compute.count_substring(long, "{"))
    return not compute.any(compute.greater(openings, _MAX_OPENINGS)).as_py()


def _are_sparse(lines: pyarrow.Array) -> bool:
    if len(lines) <= FEW_ROWS:
        return False
    sample = _joined(lines.take(list(range(0, len(lines), len(lines) // FEW_ROWS))))
    return bool(_parse(sample, None).nbytes > _MAX_GROWTH * len(sample))


def _joined(lines: pyarrow.Array) -> pyarrow.Buffer:
    whole = pyarrow.ListArray.from_arrays([0, len(lines)], lines)
    return pyarrow.compute.binary_join(whole, "\n")[0].as_buffer()


def _parse(text: pyarrow.Buffer, schema: pyarrow.Schema | None) -> pyarrow.Table:
    return pyarrow.json.read_json(
        pyarrow.BufferReader(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema),
    )


def _timestamp_as_text(kind: pyarrow.DataType) -> pyarrow.DataType:
    """Arrow takes text that looks like a date for one."""
    return pyarrow.string() if pyarrow.types.is_timestamp(kind) else kind


def _has_huge_floats(batch: pyarrow.RecordBatch) -> bool:
    """Such a float may be an integer that Arrow has rounded."""
    floats = [leaf for leaf in leaves(batch.to_struct_array()) if leaf.type == pyarrow.float64()]
    largest = pyarrow.compute.max(pyarrow.compute.abs(pyarrow.chunked_array(floats, "float64")))
    return bool(largest.is_valid and largest.as_py() >= EXACT_IN_A_FLOAT)
