"""The Job that a Hadoop Streaming command line describes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.config

from mr_dask.core.errors import UsageError
from mr_dask.job import Job
from mr_dask.storage.location import redact
from mr_dask.streaming.aggregate import aggregate, aggregate_ties, combine
from mr_dask.streaming.arguments import Arguments, OwnOptions, split_paths
from mr_dask.streaming.command import Command, split_command
from mr_dask.streaming.conf_files import read_conf_files
from mr_dask.streaming.configuration import Configuration, choose_class
from mr_dask.streaming.formats import read_input, read_output, reader_settings
from mr_dask.streaming.key_fields import (
    FieldOrder,
    partition_of_stand_in,
    read_comparator,
    read_partitioner,
)
from mr_dask.streaming.s3a import StorageOptions
from mr_dask.streaming.shipping import Shipment
from mr_dask.streaming.steps import Lines, StreamCombiner, StreamMapper, StreamReducer

_SIDES = ("map", "reduce")
_ROLES = ("mapper", "combiner", "reducer")
_NEVER_MILLISECONDS = 10**15


@contextmanager
def streaming_job(arguments: Arguments, own: OwnOptions | None = None) -> Iterator[Job]:
    """The job, to be run inside the `with`, which holds its staged files and its time-out."""
    for name in ("input", "output"):
        if not arguments.every(name):
            raise UsageError(f"-{name} is missing.\nSee mr-dask streaming --help.")
    own = own or OwnOptions()
    configuration = read_configuration(arguments, own)
    storage = StorageOptions(own.storage_options, configuration)
    timeout = configuration.number("mapreduce.task.timeout", None, least=0)
    limits = {"mr-dask.task-timeout": f"{timeout or _NEVER_MILLISECONDS}ms"}
    with (
        TemporaryDirectory(prefix="mr-dask-") as staging,
        dask.config.set({} if timeout is None else limits),
    ):
        shipment = Shipment(Path(staging), storage.of)
        _ship(arguments, shipment)
        job = _build(arguments, configuration, own, storage, shipment)
        if not own.allow_any_setting:
            configuration.refuse_unread()
        yield replace(job, **own.running)


def read_configuration(arguments: Arguments, own: OwnOptions) -> Configuration:
    given = [*arguments.assignments("D"), *reader_settings(arguments), *own.settings.items()]
    from_files = read_conf_files(arguments.every("conf"), dict(given))
    return Configuration([*from_files.items(), *given])


def _ship(arguments: Arguments, shipment: Shipment) -> None:
    for path in arguments.every("file"):
        shipment.add(path)
    for option in ("files", "cacheFile", "archives", "cacheArchive"):
        for path in chain.from_iterable(map(split_paths, arguments.every(option))):
            shipment.add(path, is_archive=option in ("archives", "cacheArchive"))


def _build(
    arguments: Arguments,
    configuration: Configuration,
    own: OwnOptions,
    storage: StorageOptions,
    shipment: Shipment,
) -> Job:
    num_reducers = _count_reducers(arguments, configuration, own)
    source, is_keyed = read_input(arguments, configuration, own, storage)
    map_lines, reduce_lines = (_lines(side, arguments, configuration) for side in _SIDES)
    if configuration.flag("stream.map.input.ignoreKey", not is_keyed):
        map_lines = replace(map_lines, input_separator=None)

    partitioner = read_partitioner(arguments.one("partitioner"), configuration)
    fields = read_comparator(configuration)
    order = FieldOrder(fields, partitioner, num_reducers) if fields and num_reducers else None
    commands = {role: _words(role, arguments, shipment) for role in _ROLES}
    template = _template(arguments, configuration, shipment, num_reducers)
    mapper, combiner, reducer = (
        replace(template, role=role, words=words) if words else None
        for role, words in commands.items()
    )
    aggregates = _aggregates(arguments)
    needs_mapper = mapper or order or partitioner or aggregates
    attempts = [configuration.number(f"mapreduce.{side}.maxattempts", 0) for side in _SIDES]
    speculative = [configuration.flag(f"mapreduce.{side}.speculative") for side in _SIDES]
    job = Job(
        input=source,
        mapper=StreamMapper(mapper, map_lines, order) if needs_mapper else None,
        output=read_output(arguments, configuration, own, storage),
        num_reducers=0,
        name=template.settings["mapreduce.job.name"],
        files=list(shipment.paths.values()),
        max_attempts=max(attempts) or Job.max_attempts,
        speculative=any(speculative),
    )
    if not num_reducers:
        return job
    if num_reducers == 1:
        partitioner = None
    job = replace(
        job,
        combiner=StreamCombiner(combiner, reduce_lines, order) if combiner else None,
        reducer=StreamReducer(reducer, reduce_lines, order) if reducer or order else None,
        partitioner=partition_of_stand_in if order and num_reducers > 1 else partitioner,
        num_reducers=num_reducers,
    )
    if not aggregates:
        return job
    # As in Hadoop, its own combiner replaces the job's.
    if order:
        return replace(job, combiner=None, reducer=aggregate_ties)
    return replace(job, combiner=combine, reducer=aggregate)


def _aggregates(arguments: Arguments) -> bool:
    return (arguments.one("reducer") or "").lower() == "aggregate"


def _count_reducers(arguments: Arguments, configuration: Configuration, own: OwnOptions) -> int:
    """One by default, as in Hadoop: a reducer such as `wc` depends on it."""
    name = "mapreduce.job.reduces"
    if (count := own.settings.get(name, arguments.one("numReduceTasks"))) is not None:
        configuration.values[name] = count
    num_reducers = configuration.number(name, 1, least=0)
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
    arguments: Arguments, configuration: Configuration, shipment: Shipment, num_reducers: int
) -> Command:
    """What the job's commands have in common."""
    return Command(
        role="",
        words=(),
        files=list(shipment.paths),
        archives=shipment.archives,
        settings={
            **configuration.for_commands(),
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


def _words(role: str, arguments: Arguments, shipment: Shipment) -> list[str] | None:
    """None where no command runs."""
    line = arguments.one(role)
    if line is None or (role == "reducer" and (line == "NONE" or _aggregates(arguments))):
        return None
    if line.startswith("org.apache.") or line.endswith(("IdentityMapper", "IdentityReducer")):
        return choose_class(f"-{role}", line, {"IdentityMapper": None, "IdentityReducer": None})
    if not (words := split_command(line)):
        raise UsageError(f"-{role} is empty.\nGive a command, or leave the option out.")
    return shipment.as_shipped(words)
