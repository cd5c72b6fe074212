"""Reads a table format in each of the ways that a job can."""

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import StepState, TaskContext, state_of, using_context
from mr_dask.core.settings import Settings
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import open_reader

MANY_CORES = 1024


def saved(folder, data, name="in"):
    path = folder / name
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def _new_attempt(context, settings):
    state_of(context).attempt = attempt = Attempt(settings=Settings(**settings))
    return attempt


def read(format, context=None, **settings):
    """Every pair. `settings` are those of the tasks."""
    context, pairs = context or TaskContext(), []
    with _new_attempt(context, settings).as_current(), using_context(context):
        for split in format.get_splits(PlanContext(MANY_CORES)):
            with open_reader(format, split, context) as reader:
                pairs += reader
    return pairs


def values(format, context=None, **settings):
    return [value for _, value in read(format, context, **settings)]


def batches(format, context=None, **settings):
    context, found = context or TaskContext(), []
    with _new_attempt(context, settings).as_current(), using_context(context):
        for split in format.get_splits(PlanContext(MANY_CORES)):
            context.path = getattr(split, "path", None)
            found += format.create_batch_reader(split, context)
    for batch in found:
        batch.validate(full=True)
    return found


def batch_rows(format, context=None, **settings):
    return [row for batch in batches(format, context, **settings) for row in batch.to_pylist()]


def tolerant():
    return TaskContext(_step=StepState(max_bad_records=1000))


def bad_offsets(context):
    return [record.offset for record in state_of(context).bad_records]
