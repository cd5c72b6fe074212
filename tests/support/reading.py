"""Ways to read a format in a test."""

import re
from codecs import BOM_UTF8
from contextlib import contextmanager

import dask.config

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import StepState, TaskContext, attempt_of, state_of, using_context
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.plan import make_plan
from mr_dask.protocol.reading import open_reader
from mr_dask.testing import read_splits

BUFFER_SIZES = (1, 2, 3, None)


def written(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def plan_of(format, parallelism=4, estimate=False):
    return make_plan(format, PlanContext(parallelism, estimate))


def read_all(format, parallelism=4):
    return [pair for pairs in read_splits(format, parallelism) for pair in pairs]


def values_of(format):
    return [value for _, value in read_all(format)]


@contextmanager
def attempt_with(**settings):
    """An attempt under settings such as read_buffer_size=1."""
    named = {f"mr-dask.{name}": value for name, value in settings.items()}
    with dask.config.set(named), Attempt().as_current() as attempt:
        yield attempt


def sweep(format, length):
    """The records at every split size, crossed with every read buffer size."""
    for buffer_size in BUFFER_SIZES:
        with attempt_with(read_buffer_size=buffer_size):
            for size in range(1, length + 1):
                yield read_all(format._with(block_size=size))


def read_skipping(format):
    """The records, and the bad records, when any number of those is allowed."""
    context, pairs = TaskContext(_step=StepState(max_bad_records=1000)), []
    for split in plan_of(format).splits:
        with (
            attempt_of(context).as_current(),
            using_context(context),
            open_reader(format, split, context) as reader,
        ):
            pairs += reader
    return pairs, state_of(context).bad_records


def read_batches(format):
    """The rows of the format's batches, as pairs."""
    context, pairs = TaskContext(), []
    for split in plan_of(format).splits:
        for batch in format.create_batch_reader(split, context):
            batch.validate(full=True)
            pairs += zip(batch["key"].to_pylist(), batch["value"].to_pylist(), strict=True)
    return pairs


def latin(text):
    """A recording's bytes."""
    return text.encode("latin-1") if isinstance(text, str) else text


def recorded_pairs(pairs):
    return [(latin(key), latin(value)) for key, value in pairs]


def records_in(data, delimiter):
    """The meaning of a whole file, by the standard library."""
    pieces = re.split(b"(%s)" % (re.escape(delimiter) if delimiter else rb"\r\n|\r|\n"), data)
    records, offset = [], 0
    for piece, ending in zip(pieces[::2], [*pieces[1::2], b""], strict=True):
        value = piece if offset else piece.removeprefix(BOM_UTF8)
        if value or ending:
            records.append((offset, value))
        offset += len(piece) + len(ending)
    return records
