"""Records a release, once: with it installed, run `python -m released.record` in tests/.
Commit the new folder, which is named after the version, and never change it afterwards."""

import enum
import json
import os
import re
import tempfile
import uuid
from collections import Counter
from dataclasses import asdict
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import dask
import fsspec
from fsspec.implementations.memory import MemoryFileSystem
from released import behaviour, surface

from mr_dask import Descending, Job, __version__, formats
from mr_dask.core.settings import Settings

FOLDER = Path(__file__).parent / __version__
FIELDS = "-mapper cat -D stream.num.map.output.key.fields=2"
COMPRESS = "mapreduce.output.fileoutputformat.compress"
STREAMING = [
    "-mapper cat -combiner cat -reducer 'uniq -c' -numReduceTasks 2 -verbose -io text",
    "--mapper cat --reducer NONE -input in.txt",
    "-mapper org.apache.hadoop.mapred.lib.IdentityMapper -reducer IdentityReducer",
    "-mapper 'cat note' -file side/note",
    "-mapper 'cat a b' -files side/note#a -cacheFile side/note#b",
    "-mapper 'cat a/note b/note' -archives side.zip#a -cacheArchive side.zip#b",
    "-mapper 'printenv A my_b map_input_start mapreduce_task_partition' -cmdenv A=1 -Dmy.b=2",
    "-mapper cat -jobconf mapred.reduce.tasks=3 -partitioner HashPartitioner",
    "-mapper cat -D mapreduce.job.reduces=2 -D mapreduce.job.name=n -D mapreduce.map.memory.mb=1",
    *(
        f"-mapper cat -reducer NONE {options}"
        for options in [
            "-inputformat TextInputFormat -D stream.map.input.ignoreKey=false",
            "-inputformat CombineTextInputFormat -outputformat TextOutputFormat",
            "-inputformat NLineInputFormat -D mapreduce.input.lineinputformat.linespermap=3",
            "-inputformat KeyValueTextInputFormat -D stream.map.input.field.separator=:"
            " -D mapreduce.input.keyvaluelinerecordreader.key.value.separator=,",
            "-outputformat NullOutputFormat",
            f"-outputformat SequenceFileOutputFormat -D {COMPRESS}=true -D {COMPRESS}.type=BLOCK",
            f"-D {COMPRESS}=true -D {COMPRESS}.codec=GzipCodec",
            "-D mapreduce.job.maps=2",
            "-D dfs.blocksize=8 -D mapreduce.input.fileinputformat.split.minsize=13",
            "-D mapreduce.input.fileinputformat.split.maxsize=13",
            "-input side -D mapreduce.input.fileinputformat.input.dir.recursive=true",
            "-D textinputformat.record.delimiter=,",
            "-D mapreduce.map.maxattempts=1 -D mapreduce.reduce.maxattempts=1"
            " -D mapreduce.map.speculative=true -D mapreduce.reduce.speculative=true"
            " -D mapreduce.task.timeout=0 -D stream.stderr.reporter.prefix=r:",
        ]
    ),
    "-mapper false -D stream.non.zero.exit.is.failure=false",
    "-mapper cat -reducer cat -D stream.map.output.field.separator=,"
    " -D stream.reduce.input.field.separator=: -D stream.reduce.output.field.separator=:"
    " -D stream.num.reduce.output.key.fields=1 -D mapreduce.output.textoutputformat.separator=+",
    f"{FIELDS} -numReduceTasks 3 -partitioner KeyFieldBasedPartitioner"
    " -D mapreduce.partition.keypartitioner.options=-k1,1"
    " -D mapreduce.job.output.key.comparator.class=KeyFieldBasedComparator"
    " -D mapreduce.partition.keycomparator.options=-k2,2nr",
    f"{FIELDS} -numReduceTasks 3 -partitioner KeyFieldBasedPartitioner"
    " -D num.key.fields.for.partition=1 -D mapreduce.map.output.key.field.separator=,",
]


# These have no methods, since only the same version of Python can load a script's code.
class Visit(SimpleNamespace):
    pass


class Colour(enum.Enum):
    RED = 1


def store(name, facts):
    """One fact on each line."""
    lines = (f"{json.dumps(fact)}: {json.dumps(value)}" for fact, value in dict(facts).items())
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def outputs():
    plain = [("a", 1), ('\xe9, "quoted"', -(2**40)), ("", 0)]
    rows = [(key, {"n": n, "share": n / 4, "tags": [key]}) for key, n in plain]
    awkward = [(key, 1) for key in ("a/b", "", "..", "50%", "a=b c", "*?[", "_x", None, 7)]
    objects = [
        (Descending("a"), Visit(page="/", colour=Colour.RED)),
        (("b", Descending(2.5)), [date(2026, 3, 1), Decimal("1.10"), 2**70]),
        (None, {"\ud800\n": Counter("aab"), b"x": {-0.0}}),
    ]
    for name, pairs, options in [
        ("Text", plain, {}),
        *((f"Text-{c}", plain, {"compression": c}) for c in ("gzip", "zstd", "snappy", "lz4")),
        ("Text-by-key", awkward, {"partition_by": "k"}),
        ("Csv", plain, {}),
        ("JsonLines", rows, {}),
        ("SequenceFile", plain, {}),
        ("SequenceFile-gzip", plain, {"compression": "gzip"}),
        ("Avro", rows, {}),
        ("Parquet", rows, {}),
        ("Parquet-by-key", awkward[:-1], {"partition_by": "k"}),
        ("Pairs", objects, {}),
    ]:
        folder = FOLDER / "outputs" / name
        output = getattr(formats, f"{name.partition('-')[0]}OutputFormat")(folder, **options)
        source = formats.IterableInputFormat(pairs, num_splits=1)
        Job(source, output=output, num_reducers=0).run("synchronous")
    for folder in sorted((FOLDER / "outputs").iterdir()):
        yield folder.name, behaviour.stored_records(folder)


def crashes(protocol, steps, new_root):
    """The files as they are before each step of a commit that replaces an output."""
    fs, root, states = fsspec.filesystem(protocol), new_root(), []

    def write(word):
        source = formats.IterableInputFormat([(word, 1), (word, 2)], num_splits=2)
        output = formats.TextOutputFormat(f"{root}/out", overwrite=True)
        Job(source, output=output, num_reducers=0).run("synchronous")

    def noting(step):
        def noted(*arguments, **options):
            files = {path: elsewhere(text) for path, text in behaviour.files_of(fs, root).items()}
            if files not in states and any(path.endswith("claim.json") for path in files):
                states.append(files)
            return step(*arguments, **options)

        return noted

    write("old")
    owner, names = steps
    with (
        dask.config.set({"mr-dask.lease": 0}),
        mock.patch.multiple(owner, **{name: noting(getattr(owner, name)) for name in names}),
    ):
        write("new")
    for step, files in enumerate(states):
        behaviour.restore(fs, root := new_root(), files)
        yield f"step {step}", {"crashed": files, "recovery": behaviour.recovery(fs, root)}


def elsewhere(claim):
    return re.sub(r'"(host|pid_namespace)": ".*"', r'"\1": "elsewhere"', claim)


def record(scratch):
    FOLDER.mkdir(exist_ok=True)
    attributes, documents = surface.run_and_sweep()
    for name, text in documents.items():
        (FOLDER / name).write_text(text)
    store("attributes", attributes)
    store("signatures", surface.signatures())
    store("flags", surface.flags())
    store("pickled", {name: f"{c.__module__}:{c.__name__}" for name, c in surface.CLASSES.items()})
    store("settings", {name.replace("_", "-"): v for name, v in asdict(Settings()).items()})
    store("routes", behaviour.routes())
    store("streaming", {options: behaviour.streamed(options) for options in STREAMING})
    store("outputs", outputs())
    steps = os, ["rename"]
    store("crashes-on-disk", crashes("file", steps, lambda: f"{scratch}/{uuid.uuid4()}"))
    steps = MemoryFileSystem, ["cp_file", "pipe_file", "rm_file"]
    store("crashes-in-store", crashes("memory", steps, lambda: f"memory://{uuid.uuid4()}"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(scratch)
