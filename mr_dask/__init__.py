"""Hadoop's MapReduce model for Python, on Dask and fsspec."""

from mr_dask.core.loading import collector_paused

with collector_paused():
    from mr_dask.aggregators.aggregate import Aggregate
    from mr_dask.aggregators.base import Aggregator
    from mr_dask.aggregators.built_in import (
        Count,
        CountDistinct,
        Max,
        Mean,
        Min,
        Quantiles,
        Sum,
        TopK,
    )
    from mr_dask.core import randomness  # noqa: F401  (before a script can call random.seed)
    from mr_dask.core.context import TaskContext, task_context
    from mr_dask.core.errors import (
        ClusterError,
        InputError,
        JobCancelledError,
        JobFailedError,
        MapReduceError,
        OutputError,
        UsageError,
    )
    from mr_dask.core.functions import Mapper, Reducer, batch_mapper
    from mr_dask.core.keys import Descending
    from mr_dask.core.version import VERSION
    from mr_dask.detached import attach
    from mr_dask.former_modules import alias_former_modules
    from mr_dask.job import Job
    from mr_dask.protocol.checkpoint import Checkpoint
    from mr_dask.protocol.file_input import FileInputFormat
    from mr_dask.protocol.file_output import FileOutputFormat
    from mr_dask.protocol.file_split import FileSplit
    from mr_dask.protocol.input import InputFormat
    from mr_dask.protocol.output import OutputFormat, RecordWriter
    from mr_dask.protocol.partitioners import (
        HadoopPartitioner,
        HashPartitioner,
        TotalOrderPartitioner,
    )
    from mr_dask.protocol.planning.context import PlanContext
    from mr_dask.protocol.planning.splitting import compute_split_size
    from mr_dask.protocol.reading import CursorRecordReader, RecordReader
    from mr_dask.protocol.split import InputSplit
    from mr_dask.result import JobResult, SplitPlan
    from mr_dask.running import RunningJob
    from mr_dask.storage.block_locations import BlockLocation, register_block_locations
    from mr_dask.storage.status import FileStatus
    from mr_dask.tuning.result import SweepResult
    from mr_dask.tuning.sweep import sweep

alias_former_modules()

__version__ = VERSION

__all__ = [
    "Aggregate",
    "Aggregator",
    "BlockLocation",
    "Checkpoint",
    "ClusterError",
    "Count",
    "CountDistinct",
    "CursorRecordReader",
    "Descending",
    "FileInputFormat",
    "FileOutputFormat",
    "FileSplit",
    "FileStatus",
    "HadoopPartitioner",
    "HashPartitioner",
    "InputError",
    "InputFormat",
    "InputSplit",
    "Job",
    "JobCancelledError",
    "JobFailedError",
    "JobResult",
    "MapReduceError",
    "Mapper",
    "Max",
    "Mean",
    "Min",
    "OutputError",
    "OutputFormat",
    "PlanContext",
    "Quantiles",
    "RecordReader",
    "RecordWriter",
    "Reducer",
    "RunningJob",
    "SplitPlan",
    "Sum",
    "SweepResult",
    "TaskContext",
    "TopK",
    "TotalOrderPartitioner",
    "UsageError",
    "attach",
    "batch_mapper",
    "compute_split_size",
    "register_block_locations",
    "sweep",
    "task_context",
]
