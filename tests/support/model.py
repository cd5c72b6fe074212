"""A job's sequential meaning in plain Python, and runs that are forced to spill."""

from datetime import date, datetime

import dask

from mr_dask import Descending, HashPartitioner


def rank(key):
    """Equal, and ordered, as docs/jobs.md says that keys are."""
    match key:
        case None:
            return (0,)
        case int() | float():
            return (2,) if key != key else (1, key)
        case str():
            return (3, key)
        case bytes():
            return (4, key)
        case datetime():
            return (7 if key.tzinfo else 6, key)
        case date():
            return (5, key)
        case tuple():
            return (8, [*map(rank, key)])
    return (9, Descending(rank(key.value)))


class Values:
    def __init__(self, pairs):
        self._pairs = iter(pairs)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._pairs)[1]

    def with_keys(self):
        return self._pairs


def mapped(records, mapper):
    return [pair for record in records for pair in mapper(*record) or ()]


def grouped(pairs, prefix=None):
    """Each group's key and pairs, in order. Of equal keys, the first stands for all."""
    groups, whole = [], None
    for key, value in sorted(pairs, key=lambda pair: rank(pair[0])):
        if not groups or rank(key) != rank(whole):
            whole = key
        group = whole[:prefix] if prefix else whole
        if not groups or rank(group) != rank(groups[-1][0]):
            groups.append((group, []))
        groups[-1][1].append((whole, value))
    return groups


def reduced(pairs, reducer=None, *, num_reducers=1, partitioner=None, group_prefix=None):
    """What `result.records` must be, given what the mapper yields."""
    partition_of = partitioner or HashPartitioner()
    groups = sorted(
        grouped(pairs, group_prefix), key=lambda group: partition_of(group[0], num_reducers)
    )
    if reducer is None:
        return [pair for _, members in groups for pair in members]
    return mapped([(key, Values(members)) for key, members in groups], reducer)


def listed(key, values):
    yield key, list(values)


def assert_same(found, expected):
    """By repr, which tells 1 from 1.0 and True, and finds NaN equal to itself."""
    assert [*map(repr, found)] == [*map(repr, expected)]


def run_spilling(job, scheduler="synchronous"):
    """Run with so little memory that every job of the chain spills, and merges in passes."""
    with dask.config.set({"mr-dask.task-memory": "2KiB"}):
        result = job.run(scheduler)
    for stage in result.stages:
        assert stage.counters["SPILLS"] > sum(task.kind == "map" for task in stage.tasks)
        assert stage.counters["MERGE_PASSES"] > 0
    return result
