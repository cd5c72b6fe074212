"""The Job that a Hadoop Streaming command line describes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.config

from mr_dask.core.errors import UsageError
from mr_dask.job import Job
from mr_dask.storage.location import redact
from mr_dask.streaming.arguments import Arguments
from mr_dask.streaming.command import Command, split_command
from mr_dask.streaming.configuration import Configuration, choose_class
from mr_dask.streaming.formats import read_input, read_output
from mr_dask.streaming.key_fields import (
    FieldOrder,
    partition_of_stand_in,
    read_comparator,
    read_partitioner,
)
from mr_dask.streaming.shipping import gather_files
from mr_dask.streaming.steps import Lines, StreamCombiner, StreamMapper, StreamReducer

_SIDES = ("map", "reduce")
_NEVER_MILLISECONDS = 10**15


@contextmanager
def streaming_job(arguments: Arguments) -> Iterator[Job]:
    """The job, to be run inside the `with`, which holds its staged files and its time-out."""
    for name in ("input", "output"):
        if not arguments.every(name):
            raise UsageError(f"-{name} is missing.\nSee mr-dask streaming --help.")
    configuration = Configuration(arguments.assignments("D"))
    timeout = configuration.number("mapreduce.task.timeout", None, least=0)
    limits = {"mr-dask.task-timeout": f"{timeout or _NEVER_MILLISECONDS}ms"}
    with (
        TemporaryDirectory(prefix="mr-dask-") as staging,
        dask.config.set({} if timeout is None else limits),
    ):
        job = _build(arguments, configuration, gather_files(arguments, Path(staging)))
        configuration.refuse_unread()
        yield job


def _build(arguments: Arguments, configuration: Configuration, files: Mapping[str, str]) -> Job:
    num_reducers = _count_reducers(arguments, configuration)
    source, is_keyed = read_input(arguments, configuration)
    map_lines, reduce_lines = (_lines(side, arguments, configuration) for side in _SIDES)
    if configuration.flag("stream.map.input.ignoreKey", not is_keyed):
        map_lines = replace(map_lines, input_separator=None)

    partitioner = read_partitioner(arguments.one("partitioner"), configuration)
    fields = read_comparator(configuration)
    order = FieldOrder(fields, partitioner, num_reducers) if fields and num_reducers else None
    template = _template(arguments, configuration, files, num_reducers)
    mapper, combiner, reducer = (
        _command(role, arguments, template, files) for role in ("mapper", "combiner", "reducer")
    )
    attempts = [configuration.number(f"mapreduce.{side}.maxattempts", 0) for side in _SIDES]
    speculative = [configuration.flag(f"mapreduce.{side}.speculative") for side in _SIDES]
    job = Job(
        input=source,
        mapper=StreamMapper(mapper, map_lines, order) if mapper or order or partitioner else None,
        output=read_output(arguments, configuration),
        num_reducers=0,
        name=template.settings["mapreduce.job.name"],
        files=list(files.values()),
        max_attempts=max(attempts) or Job.max_attempts,
        speculative=any(speculative),
    )
    if not num_reducers:
        return job
    if num_reducers == 1:
        partitioner = None
    return replace(
        job,
        combiner=StreamCombiner(combiner, reduce_lines, order) if combiner else None,
        reducer=StreamReducer(reducer, reduce_lines, order) if reducer or order else None,
        partitioner=partition_of_stand_in if order and num_reducers > 1 else partitioner,
        num_reducers=num_reducers,
    )


def _count_reducers(arguments: Arguments, configuration: Configuration) -> int:
    """One by default, as in Hadoop: a reducer such as `wc` depends on it."""
    if (count := arguments.one("numReduceTasks")) is not None:
        configuration.values["mapreduce.job.reduces"] = count
    num_reducers = configuration.number("mapreduce.job.reduces", 1, least=0)
    return 0 if arguments.one("reducer") == "NONE" else num_reducers


def _lines(side: str, arguments: Arguments, configuration: Configuration) -> Lines:
    for name in (f"stream.{side}.input", f"stream.{side}.output"):
        given = arguments.one("io") or configuration.text(name, "text")
        if given.lower() != "text":
            option = "-io " if arguments.one("io") else f"-D {name}="
            raise UsageError(f"{option}{given} is not supported.\nCommands exchange only text.")
    return Lines(
        configuration.separator(f"stream.{side}.input.field.separator"),
        configuration.separator(f"stream.{side}.output.field.separator"),
        configuration.number(f"stream.num.{side}.output.key.fields", 1),
    )


def _template(
    arguments: Arguments, configuration: Configuration, files: Mapping[str, str], num_reducers: int
) -> Command:
    """What the job's commands have in common."""
    return Command(
        role="",
        words=(),
        files=list(files),
        settings={
            **configuration.values,
            "mapreduce.job.name": configuration.text("mapreduce.job.name", "streaming"),
            "mapreduce.job.reduces": str(num_reducers),
            "mapreduce.input.fileinputformat.inputdir": ",".join(
                map(redact, arguments.every("input"))
            ),
            "mapreduce.output.fileoutputformat.outputdir": redact(arguments.one("output") or ""),
        },
        variables=dict(arguments.assignments("cmdenv")),
        reporter_prefix=configuration.text("stream.stderr.reporter.prefix", "reporter:").encode(),
        must_succeed=configuration.flag("stream.non.zero.exit.is.failure", True),
        verbose="verbose" in arguments.options,
    )


def _command(
    role: str, arguments: Arguments, template: Command, files: Mapping[str, str]
) -> Command | None:
    """None for the identity."""
    line = arguments.one(role)
    if line is None or (role, line) == ("reducer", "NONE"):
        return None
    if line.startswith("org.apache.") or line.endswith(("IdentityMapper", "IdentityReducer")):
        return choose_class(f"-{role}", line, {"IdentityMapper": None, "IdentityReducer": None})
    if (role, line.lower()) == ("reducer", "aggregate"):
        raise UsageError(
            "-reducer aggregate is not supported.\nGive a command that adds up each key's values."
        )
    if not (words := split_command(line)):
        raise UsageError(f"-{role} is empty.\nGive a command, or leave the option out.")
    # As in Hadoop, a program may be named by the path that it was shipped from.
    program = Path(words[0])
    if program.name in files and Path(files[program.name]).resolve() == program.resolve():
        words[0] = program.name
    return replace(template, role=role, words=words)
