import threading

import dask.bag
import pyarrow
import pytest
from support.command import mr_dask

from mr_dask import (
    Aggregate,
    Count,
    InputFormat,
    InputSplit,
    Job,
    JobFailedError,
    Mapper,
    Sum,
    TotalOrderPartitioner,
    UsageError,
    batch_mapper,
    task_context,
)
from mr_dask.formats import (
    CombineFileInputFormat,
    CsvInputFormat,
    DaskInputFormat,
    IterableInputFormat,
    Join,
    TableInputFormat,
    TextInputFormat,
    TextOutputFormat,
)


@pytest.fixture
def books(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("b a\n")
    (tmp_path / "b.txt").write_text("a\nc c c c c c\nd\n")
    (tmp_path / "c.txt").write_bytes(b"\xff is never read\n")
    return TextInputFormat("*.txt", block_size=4)


def count_words(_, line):
    for word in line.split():
        yield word, 1


def test_a_preview_shows_the_first_pairs_after_every_step_and_writes_nothing(books, tmp_path):
    def rank(word, count):
        if count == 1:
            task_context().write("rare", word, count)
            task_context().increment("RARE")
        yield count, word

    before = set(tmp_path.iterdir())
    counts = Job(books, count_words, Sum(), TextOutputFormat("counts"), resources={"GPU": 1})
    sides = {"rare": TextOutputFormat("rare")}
    result = Job(counts, rank, None, TextOutputFormat("ranks"), side_outputs=sides).preview(3)
    assert set(tmp_path.iterdir()) == before
    assert result.records == [(1, "b"), (2, "a"), (6, "c")]
    assert str(result) == (
        "Preview of rank, on up to 3 records of each input. Nothing was written.\n\n"
        "count_words: TextInputFormat (3 pairs)\n  0  'b a'\n  0  'a'\n  2  'c c c c c c'\n\n"
        "count_words: mapper (9 pairs)\n  'b'  1\n  'a'  1\n  'a'  1\n  'c'  1\n  'c'  1\n\n"
        "count_words: reducer (3 pairs)\n  'a'  2\n  'b'  1\n  'c'  6\n\n"
        "rank: mapper (3 pairs)\n  2  'a'\n  1  'b'\n  6  'c'\n\n"
        "rank: shuffle (3 pairs)\n  1  'b'\n  2  'a'\n  6  'c'\n\n"
        "rank: side output 'rare' (1 pair)\n  'b'  1\n\n"
        "Counters\n  RARE  1"
    )


@pytest.mark.parametrize("limit", [1, 2, 4])
@pytest.mark.parametrize("combined", [False, True])
@pytest.mark.parametrize("in_batches", [False, True])
def test_just_the_first_records_are_mapped(books, limit, combined, in_batches):
    mapper = batch_mapper(lambda batch: [(batch["key"], batch["value"])]) if in_batches else None
    job = Job(CombineFileInputFormat(books) if combined else books, mapper, num_reducers=0)
    result = job.preview(limit)
    assert result.records == [(0, "b a"), (0, "a"), (2, "c c c c c c"), (14, "d")][:limit]
    assert str(result).count(f"({limit} pair") == 1 + in_batches


def test_mapper_threads_a_batch_size_and_tables_are_as_in_a_run():
    rows = TableInputFormat(pyarrow.table({"n": range(100)}), num_splits=10)
    sizes = batch_mapper(batch_size=4)(lambda batch: [([len(batch)], 1)])
    assert Job(rows, sizes, Count()).preview(15).records == [(1, 1), (2, 1), (4, 3)]
    items = DaskInputFormat(dask.bag.range(100, 10))
    job = Job(items, lambda _, n: [(n, n)], num_reducers=0, mapper_threads=4)
    assert job.preview(15).records == [(n, n) for n in range(15)]


def test_an_endless_input_is_read_only_so_far_and_then_closed():
    closed = []

    class Endless(InputFormat):
        def get_splits(self, context):
            return [InputSplit()]

        def create_record_reader(self, split, context):
            try:
                while True:
                    yield "n", 1
            finally:
                closed.append(True)

    assert Job(Endless(), reducer=Sum()).preview().records == [("n", 1000)]
    assert closed == [True]


def test_each_side_of_a_join_has_its_own_allowance():
    left, right = (IterableInputFormat([(n, side) for n in range(9)], 3) for side in "lr")
    job = Job(Join(left, right), reducer=Aggregate(n=Count()))
    assert job.preview(4).records == [(n, {"n": 1}) for n in range(4)]


def test_a_retry_a_sample_and_a_second_consumer_are_not_shown_again():
    class Flaky(Mapper):
        def map(self, key, value):
            yield key, value

        def cleanup(self):
            if not task_context().attempt:
                raise OSError("once")
            yield 9, task_context().split.start

    numbers = IterableInputFormat([(1, 1)])
    first = Job(numbers, Flaky(), partitioner=TotalOrderPartitioner(), num_reducers=2)
    text = str(Job(Join(first, first)).preview())
    assert "Flaky: IterableInputFormat (1 pair)\n  1  1\n\nFlaky: mapper (2 pairs)\n" in text
    assert text.count("Flaky: shuffle (2 pairs)\n  1  1\n  9  0\n") == 1


def test_a_pair_is_shown_as_it_was_and_as_text():
    def spoil(key, value):
        value.clear()
        yield "\x1b[2J", "x" * 10_000

    result = Job(IterableInputFormat([("<b>", [1])]), spoil).preview()
    assert "'<b>'  [1]" in str(result)
    assert "\x1b" not in str(result)
    assert max(map(len, str(result).splitlines())) <= 120
    assert "&lt;b&gt;" in result._repr_html_()


def test_a_failure_and_a_bad_record_have_their_file_and_offset(tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\nx\n")
    (tmp_path / "b.csv").write_text("n\n2\n")
    rows, mapper = CsvInputFormat(tmp_path), lambda _, row: [("n", int(row["n"]))]
    with pytest.raises(JobFailedError, match=r"a\.csv, byte 4"):
        Job(rows, mapper).preview()
    result = Job(rows, mapper, max_bad_records=1).preview()
    assert result.records == [("n", 1), ("n", 2)]
    assert "a.csv, byte 4: ValueError" in str(result)


def test_a_job_that_cannot_be_sent_is_refused(books):
    lock = threading.Lock()
    with pytest.raises(UsageError, match="cannot be sent to the workers"):
        Job(books, lambda *_: [(lock.locked(), 1)]).preview(1)


@pytest.mark.parametrize("records", [0, 1.5, "9"])
def test_a_wrong_number_of_records_is_refused(books, records):
    with pytest.raises(UsageError, match="records"):
        Job(books).preview(records)


def test_the_command_previews_whatever_else_it_is_told(books, tmp_path):
    options = "--output", "out", "--checkpoint", "kept", "--detach", "--preview", "1"
    outcome = mr_dask("run", "wordcount", "--input", "*.txt", *options)
    assert outcome.out.endswith("reducer (2 pairs)\n  'a'  1\n  'b'  1\n")
    assert len(list(tmp_path.iterdir())) == 3


def test_a_streaming_command_can_be_previewed(books, tmp_path):
    options = "-output", "out", "-mapper", "tr a-z A-Z", "-reducer", "cat", "--preview", "2"
    outcome = mr_dask("streaming", "-input", "*.txt", *options)
    assert "mapper (2 pairs)\n  b'B A'" in outcome.out
    assert not (tmp_path / "out").exists()
