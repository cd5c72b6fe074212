"""Every benchmark, in the order run. To add one, write a function of a `Bench` and list it here.

Its name is the function's, and the first line of its docstring describes it in the docs.
"""

from benchmarks import (
    aggregating,
    block_sizes,
    chaos,
    checkpoints,
    dividing,
    existing_jobs,
    floors,
    formats,
    hdfs,
    limits,
    pipelines,
    race,
    round_trips,
    scale,
    speed,
)
from benchmarks.everyday.race import everyday

BENCHMARKS = {
    function.__name__.replace("_", "-"): function
    for function in (
        race.wordcount,
        race.index,
        race.sort,
        everyday,
        dividing.block_size,
        dividing.needless,
        dividing.sleepers,
        pipelines.mapper_threads,
        floors.mapper,
        floors.scaling,
        floors.index_alone,
        aggregating.aggregate_rows,
        aggregating.aggregate_batches,
        aggregating.sketches,
        speed.batch,
        speed.tiny,
        speed.start,
        speed.gzip,
        speed.csv,
        formats.formats,
        speed.small_files,
        speed.streaming,
        existing_jobs.mrjob,
        speed.balance,
        hdfs.locality,
        round_trips.round_trips,
        checkpoints.rerun,
        checkpoints.checkpoint_cost,
        chaos.chaos,
        limits.big_sort,
        limits.big_key,
        limits.many_tasks,
        limits.many_jobs,
        scale.thousand_workers,
        scale.real_workers,
        block_sizes.auto_small,
        block_sizes.auto_large,
        block_sizes.predictions,
    )
}


def describe(name: str) -> str:
    return BENCHMARKS[name].__doc__.splitlines()[0]
