"""The chain of Jobs that an MRJob describes."""

import logging
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from mrjob.conf import combine_jobconfs

from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import MIB
from mr_dask.formats.combine_file_input import CombineFileInputFormat
from mr_dask.job import Job
from mr_dask.mrjobs.classes import JobClass
from mr_dask.mrjobs.files import JobFiles
from mr_dask.mrjobs.inputs import RawFiles
from mr_dask.mrjobs.steps import LineMapper, LineReducer, Substep
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.streaming.configuration import Configuration

logger = logging.getLogger(__name__)

_ROLES = ("mapper", "combiner", "reducer")
_STEP_KINDS = {
    "jar": "JarStep",
    "spark": "SparkStep",
    "spark_jar": "SparkJarStep",
    "spark_script": "SparkScriptStep",
}
# These would change a result on Hadoop.
_KEY_SETTINGS = re.compile(r"^stream\.|comparator|partitioner|key\.field")
# A reducer decodes its lines in Python, so it pays to have several sooner than other jobs do.
_FEW_REDUCERS, _BYTES_FOR_FEW = 8, 4 * MIB
_MOST_REDUCERS, _BYTES_FOR_MANY = 1024, 64 * MIB


def steps_of(job: Any) -> list[dict[str, Any]]:
    """mrjob's description of each step, once it is known that all can run here."""
    name = type(job).__name__
    try:
        steps: list[dict[str, Any]] = job._steps_desc()
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name}: {error}.\nMend its steps.") from None
    if not steps:
        raise UsageError(f"{name} has no steps.\nGive it a mapper, a reducer or steps().")
    for number, step in enumerate(steps, start=1):
        if step["type"] != "streaming":
            raise UsageError(
                f"Step {number} of {name} is a {_STEP_KINDS.get(step['type'], step['type'])}, "
                "which cannot run here.\nWrite it as an MRStep, or run the job with mrjob."
            )
        if number > 1 and step.get("input_manifest"):
            raise UsageError(f"Step {number} of {name} has a mapper_raw.\nOnly the first step may.")
    formats = {"INPUT": job.hadoop_input_format(), "OUTPUT": job.hadoop_output_format()}
    for side, kind in formats.items():
        if kind and kind != f"org.apache.hadoop.mapred.Text{side.title()}Format":
            raise UsageError(
                f"The HADOOP_{side}_FORMAT of {name} is {kind}, and Java classes cannot run here.\n"
                "Leave it out, to have lines of text."
            )
    if job.options.setup:
        raise UsageError("--setup is not supported.\nPrepare the workers, or use mapper_init.")
    return steps


def chain_of(
    found: JobClass,
    job: Any,
    steps: Sequence[Mapping[str, Any]],
    source: FileInputFormat[Any, Any],
    *,
    combine: bool = False,
    files: Sequence[str] = (),
    num_reducers: int | None = None,
    **settings: Any,
) -> Job:
    """The last Job, which has no output yet. Its values are lines. `settings` are each Job's."""
    shipped = JobFiles(found.script, job, files, source.storage_options or {})
    sorts_values, is_raw = bool(job.sort_values()), isinstance(source, RawFiles)
    if num_reducers == 0 or (combine and is_raw):
        option = "--reducers 0" if num_reducers == 0 else "--combine"
        raise UsageError(f"{option} does not suit the steps of {found.name}.\nLeave it out.")
    last: Any = CombineFileInputFormat(source) if combine else source
    usual_count = _count_reducers(source)
    for number, step in enumerate(steps):
        configuration = _configuration_of(job, step)
        count = num_reducers or configuration.number("mapreduce.job.reduces", 0, least=0)
        count = (count or usual_count) if "reducer" in step else 0
        mapper = Substep(
            role="mapper",
            words=(),
            files=list(shipped.shipment.paths),
            archives=shipped.shipment.archives,
            settings=configuration.for_commands(),
            variables=job.options.cmdenv or {},
            verbose=bool(job.options.verbose),
            order={
                "script": shipped.script,
                "class": found.name,
                "arguments": shipped.arguments,
                "python_files": shipped.python_files,
                "number": number,
                "step": {role: _with_words(step[role]) for role in _ROLES if role in step},
                "sorts_values": sorts_values,
            },
        )
        reducer = LineReducer(replace(mapper, role="reducer"), sorts_values, is_alone=count == 1)
        last = Job(
            last,
            LineMapper(
                mapper if "mapper" in step else None, count > 0, sorts_values, is_raw and not number
            ),
            reducer if count else None,
            num_reducers=count,
            group_prefix=1 if count and sorts_values else None,
            name=found.name if len(steps) == 1 else f"{found.name} step {number + 1}",
            files=list(shipped.shipment.paths.values()),
            **settings,
        )
    return cast(Job, last)


def _configuration_of(job: Any, step: Mapping[str, Any]) -> Configuration:
    jobconf = combine_jobconfs(job._job_kwargs()["jobconf"], step.get("jobconf"))
    ignored = [*filter(_KEY_SETTINGS.search, jobconf), *["PARTITIONER"] * bool(job.partitioner())]
    if ignored and "reducer" in step:
        logger.warning(
            "As under mrjob's local runners, these change nothing: %s.\n"
            "SORT_VALUES sorts a key's values, and `mr-dask streaming` obeys Hadoop's settings.",
            ", ".join(ignored),
        )
    return Configuration(jobconf.items())


def _with_words(substep: Mapping[str, str]) -> Mapping[str, Any]:
    return {"words": shlex.split(substep["command"])} if "command" in substep else substep


def _count_reducers(source: FileInputFormat[Any, Any]) -> int:
    size = sum(file.length for file in source.list_files())
    few = min(math.ceil(size / _BYTES_FOR_FEW), _FEW_REDUCERS)
    return max(1, few, min(math.ceil(size / _BYTES_FOR_MANY), _MOST_REDUCERS))
