"""Law 9: however a task is cut, and its pieces cut again, the job gives what it would have."""

import bz2
import gzip
import itertools
import json
import lzma
import random
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import dask
import pyarrow.compute
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet
import pytest
from support.archives import tar_of, warc_record, zip_of
from support.dividing import divide_at_random

from mr_dask import (
    FileInputFormat,
    FileOutputFormat,
    Job,
    JobFailedError,
    Mapper,
    RecordWriter,
    Sum,
    TotalOrderPartitioner,
    batch_mapper,
    formats,
    task_context,
)
from mr_dask.formats import ArchiveInputFormat, IterableInputFormat, TextInputFormat
from mr_dask.storage.codecs.compression import compress

DRAW = random.Random(0)
WORDS = [DRAW.choice("abcdefghijklmnop") * DRAW.randint(1, 9) for _ in range(400)]
TEXT = "".join(word + DRAW.choice(["\n", "\r\n", "\r", "\n\n"]) for word in WORDS).encode()
NUMBERS = IterableInputFormat(enumerate(WORDS))
MAY_VARY = ("BYTES", "SPILL", "COMBINE", "MERGE", "REDUCE_INPUT_RECORDS", "TASK_DIVISIONS")


class Numbered(TextInputFormat):
    def create_record_reader(self, split, context):
        try:
            for number, (_, line) in enumerate(super().create_record_reader(split, context)):
                context.increment("read")
                if number % 50 == 7:
                    context.bad_record("it is the seventh")
                else:
                    yield number, line
        finally:
            context.increment("closed")


class Paragraphs(FileInputFormat):
    def create_record_reader(self, split, context):
        return split.records(b"\n\n")


def file_of(kind, name, data, **options):
    def make(folder):
        (folder / name).write_bytes(data)
        return kind(folder / name, **options)

    return make


def table_of(kind, write, **options):
    def make(folder):
        write(pyarrow.table({"n": range(len(WORDS)), "word": WORDS}), folder / "in")
        return kind(folder / "in", **options)

    return make


def written_by(name, **options):
    def make(folder):
        output = getattr(formats, f"{name}OutputFormat")(folder / "in", **options)
        Job(NUMBERS, lambda key, word: [(key, word * 60)], None, output).run("synchronous")
        return getattr(formats, f"{name}InputFormat")(folder / "in")

    return make


def combined(kind, pieces):
    def make(folder):
        (folder / "in").mkdir()
        lines = TEXT.splitlines(keepends=True)
        for number in range(pieces):
            (folder / "in" / f"{number:02}").write_bytes(b"".join(lines[number::pieces]))
        return formats.CombineFileInputFormat(kind(folder / "in"))

    return make


CSV = "id,word\r\n" + "".join(
    f'{n},"{word}\n""{n}"""\r\n' if n % 3 else f"{n},{word}{',extra' * (n % 90 == 0)}\r\n"
    for n, word in enumerate(WORDS, 1)
)
JSON = "".join(
    f"{json.dumps({'n': n, 'w': w}) if n % 70 else 'oops'}\n" for n, w in enumerate(WORDS, 1)
)
BAD_TEXT = TEXT.replace(b"ccc", b"c\xffc")
XML = b"<d>%b</d>" % b"<!-- -->".join(b"<p>%b</p>" % word for word in BAD_TEXT.split())
ARRAY = f"[{','.join(JSON.splitlines())}]".encode()
MEMBERS = {f"{number:02}": b" ".join(BAD_TEXT.split()[number::80]) for number in range(80)}
WARC = b"".join(map(warc_record, MEMBERS.values()))
FRAMES = b"".join(compress(TEXT[at : at + 500], "zstd") for at in range(0, len(TEXT), 500))
SHARDS = {name: BAD_TEXT[number::3] for number, name in enumerate("abc")}
INPUTS = {
    "text": file_of(TextInputFormat, "in", BAD_TEXT),
    "text in splits": file_of(TextInputFormat, "in", TEXT, block_size=1200),
    "overlapping delimiter": file_of(TextInputFormat, "in", TEXT, delimiter="aa"),
    "utf-16": file_of(TextInputFormat, "in", TEXT.decode().encode("utf-16"), encoding="utf-16"),
    "gzip": file_of(TextInputFormat, "in.gz", gzip.compress(TEXT, mtime=0)),
    "bzip2 in splits": file_of(TextInputFormat, "in.bz2", bz2.compress(TEXT), block_size=1200),
    "xz": file_of(TextInputFormat, "in.xz", lzma.compress(TEXT)),
    "zstd in splits": file_of(TextInputFormat, "in.zst", FRAMES, block_size=1200),
    "joined lines": file_of(TextInputFormat, "in", BAD_TEXT, record_start="[a-h]"),
    "key and value": file_of(formats.KeyValueTextInputFormat, "in", TEXT, separator="a"),
    "n lines": file_of(formats.NLineInputFormat, "in", TEXT, lines_per_split=300),
    "fixed length": file_of(formats.FixedLengthInputFormat, "in", b"x" * 2003, record_length=7),
    "csv": file_of(formats.CsvInputFormat, "in", CSV.encode()),
    "csv in splits": file_of(formats.CsvInputFormat, "in", CSV.encode(), block_size=3000),
    "json lines": file_of(formats.JsonLinesInputFormat, "in", JSON.encode()),
    "parquet": written_by("Parquet"),
    "filtered parquet": table_of(
        formats.ParquetInputFormat,
        partial(pyarrow.parquet.write_table, row_group_size=30),
        filters=[("word", ">", "d"), ("n", ">", 40)],
    ),
    "orc": table_of(
        formats.OrcInputFormat, partial(pyarrow.orc.write_table, batch_size=50, stripe_size=1)
    ),
    "arrow": table_of(
        formats.ArrowInputFormat, partial(pyarrow.feather.write_feather, chunksize=30)
    ),
    "xml": file_of(formats.XmlInputFormat, "in", XML, tag="p"),
    "json array": file_of(formats.JsonArrayInputFormat, "in", ARRAY, block_size=6000),
    "warc": file_of(formats.WarcInputFormat, "in", WARC),
    "tar": file_of(ArchiveInputFormat, "in", tar_of(MEMBERS)),
    "lines in a zip": file_of(ArchiveInputFormat, "in", zip_of(SHARDS), inner=TextInputFormat),
    "a user's in a tar": file_of(
        ArchiveInputFormat, "in", tar_of(SHARDS), inner=partial(Numbered, errors="replace")
    ),
    "avro": written_by("Avro"),
    "sequence file": written_by("SequenceFile"),
    "pairs": written_by("Pairs"),
    "list": lambda _: NUMBERS,
    "combined": combined(TextInputFormat, 12),
    "few combined": combined(TextInputFormat, 4),
    "whole files": combined(formats.WholeFileInputFormat, 60),
    "a user's, combined": combined(Numbered, 6),
    "a user's subclass": file_of(Numbered, "in", TEXT),
    "a user's": file_of(Paragraphs, "in", TEXT),
}


class Framed(FileOutputFormat):
    def create_writer(self, stream, context):
        class Writer(RecordWriter):
            count = 0

            def write(self, key, value):
                self.count += 1
                stream.write(f"{self.count} {key} {value}".encode())

            def close(self):
                stream.write(b"the end")

        return Writer()


OUTPUTS = {
    "text": formats.TextOutputFormat,
    "gzip": lambda path: formats.TextOutputFormat(path, compression="gzip"),
    "by key": lambda path: formats.TextOutputFormat(path, partition_by="word"),
    "csv": formats.CsvOutputFormat,
    "json lines": formats.JsonLinesOutputFormat,
    "parquet": formats.ParquetOutputFormat,
    "a user's": Framed,
}


def counting(key, value):
    task_context().increment("mapped")
    if "ggg" in str(value):
        raise ValueError(value)
    yield str(key), (Path(task_context().path or "").name, str(value))


def seen_of(result):
    """All that law 9 says is the same."""
    parts = {path.partition("/out")[2][1:]: Path(path).read_bytes() for path in result.output_files}
    stages = [
        (
            {
                name: n
                for name, n in stage.counters.items()
                if n and not any(map(name.count, MAY_VARY))
            },
            [(task.kind, task.index) for task in stage.tasks],
            [task.input_bytes for task in stage.tasks if task.kind == "map"],
            stage.bad_records,
        )
        for stage in result.stages
    ]
    return result.records, parts, stages


@pytest.fixture
def check(threads, monkeypatch, tmp_path):
    def check(job, output=None, seeds=2):
        """Returns the divided runs, each of which gave what the undivided one did."""
        folders = (tmp_path / f"out{number}" for number in itertools.count())

        def run(**changes):
            return replace(job, output=output and output(next(folders)), **changes).run(threads)

        expected, results = seen_of(run(divide=False)), []
        for seed in range(seeds):
            with monkeypatch.context() as patch:
                divide_at_random(patch, seed)
                results.append(run())
            assert seen_of(results[-1]) == expected, seed
        return results

    with dask.config.set({"mr-dask.read-buffer-size": 300}):
        yield check


def divisions(results, kind):
    tasks = (task for result in results for stage in result.stages for task in stage.tasks)
    return sum(task.counters.get("TASK_DIVISIONS", 0) for task in tasks if task.kind == kind)


@pytest.mark.parametrize("name", INPUTS)
def test_every_format_gives_each_record_once(name, check, tmp_path):
    job = Job(INPUTS[name](tmp_path), counting, num_reducers=0, max_bad_records=1000)
    assert divisions(check(job, formats.TextOutputFormat if len(name) % 2 else None), "map") > 1


LONGER = {
    "csv": file_of(formats.CsvInputFormat, "in", b"a,b\n" + b"1,%b\n" % (b"x" * 99) * 900),
    "json lines": file_of(formats.JsonLinesInputFormat, "in", b'{"a":"%b"}\n' % (b"x" * 99) * 900),
    **{name: INPUTS[name] for name in ("text", "combined")},
}


@pytest.mark.parametrize("name", LONGER)
def test_a_batch_mapper_gets_the_batches_that_it_would_have_had(name, check, tmp_path):
    @batch_mapper
    def sizes(batch):
        yield pyarrow.compute.cast(batch[0], "string"), len(batch)

    job = Job(LONGER[name](tmp_path), sizes, num_reducers=0, max_bad_records=1000)
    results = check(job)
    assert divisions(results, "map"), results[0].tasks[0]._why_whole


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("reducers", [None, 2])
def test_a_reducers_pieces_make_one_part_with_values_in_order(name, reducers, check):
    def listing(word, numbers):
        yield word, " ".join(map(str, numbers))

    job = Job(NUMBERS, lambda number, word: [(word, number)], listing, num_reducers=reducers)
    results = check(job, OUTPUTS[name], seeds=1)
    assert divisions(results, "map")
    assert divisions(results, "reduce")


@pytest.mark.parametrize("memory", ["4kB", "64MiB"])
@pytest.mark.parametrize("reducer", [None, lambda group, values: [(group, list(values))]])
def test_no_group_is_cut_whatever_its_blocks(reducer, memory, check):
    def by_letter(number, word):
        yield (word[0], len(word) % 2, -number)[: 1 + number % 3 * 2], number

    with dask.config.set({"mr-dask.task-memory": memory}):
        assert divisions(check(Job(NUMBERS, by_letter, reducer, group_prefix=2)), "reduce") > 1


def test_a_chain_with_a_combiner_a_shared_job_and_a_total_order(check):
    counts = Job(NUMBERS, lambda _, word: [(word, 1)], Sum(), combiner=Sum())
    both = formats.MultipleInputs([(counts, None), (counts, lambda word, n: [(word[0], -n)])])
    ranked = Job(both, partitioner=TotalOrderPartitioner(), num_reducers=2)
    assert divisions(check(ranked, formats.TextOutputFormat, seeds=1), "reduce") > 3


def dropping_repeats():
    seen = set()

    def mapper(number, word):
        if word not in seen:
            seen.add(word)
            yield word, number

    return mapper


def after_a_marker():
    """Its state shows only long after the start, and a later piece fails without it."""
    section = {}

    def mapper(number, word):
        if number == 40:
            section["name"] = word
        yield number, section["name"] if number > 40 else None

    return mapper


def caching(number, word):
    seen = task_context().cached("seen", set)
    if word not in seen:
        yield word, number
    seen.add(word)


def numbering(number, word):
    context = task_context()
    context.count = getattr(context, "count", 0) + 1
    yield context.count, word


class Totalling(Mapper):
    total = 0

    def map(self, number, word):
        self.total += 1

    def cleanup(self):
        yield "total", self.total


@pytest.mark.parametrize(
    ("mapper", "reason"),
    [
        (dropping_repeats(), "changes seen"),
        (after_a_marker(), "changes section"),
        (caching, "changes"),
        (numbering, "keeps count on the task's context"),
        (Totalling(), "class Totalling"),
        (lambda number, _: [(task_context().partition, number)], "asks for the task's partition"),
    ],
    ids=["set", "late", "cached", "context", "Mapper", "partition"],
)
def test_a_job_that_keeps_state_gives_what_it_gave(mapper, reason, check):
    results = check(Job(NUMBERS, mapper, num_reducers=0), formats.TextOutputFormat, seeds=1)
    assert not divisions(results, "map")
    assert reason in results[0].tasks[0]._why_whole


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_piece_does_not_begin_with_the_state_that_another_file_left(is_cached, check, tmp_path):
    own = set()

    def quoted(offset, line):
        marks = task_context().cached("marks", set) if is_cached else own
        if offset == 0 or line == ">":
            marks.clear()
        if line == "<":
            marks.add(line)
        yield offset, bool(marks)

    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "long").write_text("a\nb\nc\n>\n" * 100)
    (tmp_path / "in" / "open").write_text("<\n")
    check(Job(TextInputFormat(tmp_path / "in"), quoted, num_reducers=0), seeds=4)


def test_a_reader_that_gives_another_order_each_time_is_run_whole(threads, monkeypatch):
    class Unordered(IterableInputFormat):
        def create_record_reader(self, split, context):
            pairs, salt = super().create_record_reader(split, context), time.time_ns()
            return sorted(pairs, key=lambda pair: hash((salt, pair)))

    divide_at_random(monkeypatch, 0)
    result = Job(Unordered(enumerate(WORDS)), num_reducers=0).run(threads)
    assert sorted(result.records) == list(enumerate(WORDS))
    assert "same records" in result.tasks[0]._why_whole


def test_a_value_that_can_be_written_but_not_pickled_still_is(check):
    class Local:
        def __str__(self):
            return "local"

        def __reduce__(self):
            raise TypeError("not here")

    check(Job(NUMBERS, lambda number, _: [(number, Local())], num_reducers=0), Framed, seeds=1)


def test_on_the_users_word_each_piece_has_its_own_setup_and_cleanup(threads, monkeypatch):
    divide_at_random(monkeypatch, 0)
    result = Job(NUMBERS, Totalling(), num_reducers=0, divide=True).run(threads)
    assert len(result.records) == 1 + result.counters["TASK_DIVISIONS"] > 1
    assert sum(total for _, total in result.records) == len(WORDS)


def test_what_is_left_whole_by_default(check, tmp_path):
    class Whole(Paragraphs):
        def is_splittable(self, file):
            return False

    assert not divisions(check(Job(NUMBERS, num_reducers=1), seeds=1), "reduce")
    assert not divisions(check(Job(file_of(Whole, "in", TEXT)(tmp_path)), seeds=1), "map")


def test_the_error_is_that_of_the_first_bad_record(threads, monkeypatch):
    divide_at_random(monkeypatch, 0)
    job = Job(NUMBERS, lambda number, _: [(number, 1 / (number < 90))], max_attempts=1)
    with pytest.raises(JobFailedError, match="At key 90:"):
        job.run(threads)
