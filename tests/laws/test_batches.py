"""A batch mapper gives the same groups as its per-record form."""

import csv
import json
import random
from datetime import date, datetime, timedelta
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.model import assert_same, listed, reduced, run_spilling

from mr_dask import Descending, Job, JobFailedError, Sum, batch_mapper
from mr_dask.formats import (
    CsvInputFormat,
    FixedLengthInputFormat,
    IterableInputFormat,
    JsonLinesInputFormat,
    KeyValueTextInputFormat,
    ParquetInputFormat,
    TextInputFormat,
)

pytestmark = pytest.mark.compatibility

few = settings(max_examples=12)


@st.composite
def many_texts(draw, alphabet):
    chosen = draw(st.lists(st.text(alphabet, max_size=8), min_size=2, max_size=8))
    chance = random.Random(draw(st.integers()))
    return [chance.choice([*chosen, *[f"{number:03}"] * len(chosen)]) for number in range(400)]


@few
@given(many_texts("ab é\0\u2028😀"), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(700, 3000))
def test_lines_come_with_the_same_offsets_and_text(tmp_path, lines, ending, block_size):
    (tmp_path / "in").write_bytes((ending.join(lines) + ending).encode())
    source = TextInputFormat(tmp_path / "in", block_size=block_size)
    by_record = Job(source, lambda offset, line: [(line, offset)], listed, num_reducers=3)
    mapper = batch_mapper(lambda batch: [(batch["value"], batch["key"])])

    result = run_spilling(Job(source, mapper, listed, num_reducers=3))
    assert_same(result.records, by_record.run("synchronous").records)
    assert result.counters["MAP_INPUT_RECORDS"] == result.counters["MAP_OUTPUT_RECORDS"] == 400


def as_csv(path, rows, block_size):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["name", "amount"])
        writer.writeheader()
        writer.writerows(rows)
    return CsvInputFormat(path, delimiter=",", block_size=block_size)


def as_json_lines(path, rows, block_size):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return JsonLinesInputFormat(path, block_size=block_size)


def as_parquet(path, rows, block_size):
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=90)
    return ParquetInputFormat(path, block_size=block_size)


@pytest.mark.parametrize("write", [as_csv, as_json_lines, as_parquet])
@pytest.mark.parametrize(("combiner", "reducer"), [(None, listed), (Sum(), Sum())])
@few
@given(many_texts('a1,"\n é'), st.integers(3000, 9000))
def test_tables_give_the_same_groups(tmp_path, write, combiner, reducer, names, block_size):
    rows = [{"name": name, "amount": number - 50} for number, name in enumerate(names)]
    source = write(tmp_path / write.__name__, rows, block_size)

    @batch_mapper
    def by_batch(batch):
        yield batch["name"], pc.cast(batch["amount"], pa.int64())

    def by_record(position, row):
        yield row["name"], int(row["amount"])

    expected = reduced([(row["name"], row["amount"]) for row in rows], reducer, num_reducers=2)
    for mapper in (by_batch, by_record):
        result = run_spilling(Job(source, mapper, reducer, combiner=combiner, num_reducers=2))
        assert_same(result.records, expected)


ARRAYS = [
    pa.array([3, None, -1, 3], pa.int8()),
    pa.array([2**64 - 1, 0, 1, 0], pa.uint64()),
    pa.array([0.5, float("nan"), -0.0, 0.0], pa.float32()),
    pa.array([True, None, False, True]),
    pa.array(["skipped", "b", None, "a\0", "b"]).slice(1),
    pa.array(["b", "a", None, "b"]).dictionary_encode(),
    pa.array(["b", "longer than twelve bytes", None, "b"], pa.string_view()),
    pa.chunked_array([[b"b", b""], [], [b"\xff", b"b"]]),
    pa.array([date(1969, 12, 31), None, date(2026, 1, 1), date(1, 1, 1)]),
    pa.array([datetime(2026, 1, 1, 3), None, *[datetime(1900, 1, 1)] * 2], pa.timestamp("s")),
    pa.array(["b", "a", None, "b"], pa.string_view()).dictionary_encode(),
    pa.nulls(4),
    np.arange(8, dtype=np.int32)[::-2],
    np.array([1.0, np.nan, 2.5, 1.0]),
    np.array(["b", "a", "", "b"]),
    np.array([256, 1, -1, 1], ">i4"),
    np.array([7, 0, -1, 7], "datetime64[h]"),
    np.ma.array([2, 1, 0, 2], mask=[0, 1, 0, 0]),
]


def as_list(array):
    return array.tolist() if isinstance(array, np.ndarray) else array.to_pylist()


def run_yielding(keys, values, **options):
    mapper = batch_mapper(lambda batch: [(keys, values)])
    return Job(IterableInputFormat([(0, "")]), mapper, **options).run("synchronous").records


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(getattr(array, "type", "numpy")))
def test_an_array_stands_for_its_python_values(array):
    items = as_list(array)
    pairs = list(zip(items, items, strict=True))
    assert_same(run_yielding(array, array, num_reducers=0), pairs)
    assert_same(run_yielding(array, array, num_reducers=3), reduced(pairs, num_reducers=3))
    tuples = [((item, place), "all") for item, place in zip(items, [4, 3, 2, 1], strict=True)]
    found = run_yielding((array, np.array([4, 3, 2, 1])), "all", reducer=listed, group_prefix=1)
    assert_same(found, reduced(tuples, listed, group_prefix=1))
    backwards = [((0, Descending(item)), Descending(item)) for item in items]
    assert_same(run_yielding((0, Descending(array)), Descending(array)), reduced(backwards))


class NullableIntegers:
    """As pandas' are, which become floats in NumPy."""

    def __array__(self, dtype=None, copy=None):
        return np.array([2**53 + 1, np.nan])

    def __arrow_array__(self, type=None):
        return pa.array([2**53 + 1, None])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([1000, 2000], "m8[ns]"), [timedelta(microseconds=n) for n in (1, 2)]),
        (np.datetime64("2026-03-01T10", "ns"), [datetime(2026, 3, 1, 10)] * 2),
        (range(2), [0, 1]),
        (NullableIntegers(), [2**53 + 1, None]),
    ],
)
def test_values_keep_their_meaning(values, expected):
    assert run_yielding(["a", "b"], values) == list(zip("ab", expected, strict=True))


def test_an_array_may_be_filled_again_while_bad_rows_are_allowed():
    @batch_mapper
    def refilling(batch):
        keys = np.zeros(1, int)
        for number in range(3):
            keys[0] = number
            yield keys, 1

    job = Job(IterableInputFormat([(0, "")]), refilling, max_bad_records=1)
    assert job.run("synchronous").records == [(0, 1), (1, 1), (2, 1)]


def test_a_struct_is_a_tuple_key_at_any_depth():
    keys = pa.array([{"a": 1, "b": {"c": 2}}, None])
    assert run_yielding(keys, 1) == [(None, 1), ((1, (2,)), 1)]


ROWS = {
    "csv": (CsvInputFormat, "n", "n,m\n", '{},"é\n"\n\n'),
    "csv with a short row": (CsvInputFormat, "n", "n,m\n5\n", "{},a\n"),
    "json": (JsonLinesInputFormat, "value", "", '{{"key": 7, "value": "{}"}}\n\n'),
    "json with a broken line": (JsonLinesInputFormat, "n", "{\n", '{{"n": "{}"}}\n'),
    "text": (TextInputFormat, "value", "", "{}\r\n"),
    "key and value": (KeyValueTextInputFormat, "value", "", "é\t{}\n"),
    "fixed length": (partial(FixedLengthInputFormat, record_length=1), "value", "", "{}"),
}


@pytest.mark.parametrize("kind", ROWS)
def test_a_row_that_the_mapper_raises_on_is_kept_with_its_offset(tmp_path, kind):
    make_format, column, head, row = ROWS[kind]
    text, expected = head, []
    for cell in "12x45678x" * 5:
        expected += [len(text.encode())] * (cell == "x")
        text += row.format(cell)
    (tmp_path / "in").write_bytes(text.encode())
    mapper = batch_mapper(lambda batch: [(batch[column].cast("string").cast("int64"), 1)])
    job = Job(make_format(tmp_path / "in", block_size=100), mapper, max_bad_records=11)
    raised = [bad for bad in job.run("synchronous").bad_records if "ArrowInvalid" in bad.error]
    assert [bad.offset for bad in raised] == expected


def test_a_bad_row_is_shown(tmp_path):
    (tmp_path / "in").write_text("n,m\n1,a\nx,b\n")
    mapper = batch_mapper(lambda batch: [(batch["n"].cast("int64"), 1)])
    source = CsvInputFormat(tmp_path / "in")
    [bad] = Job(source, mapper, max_bad_records=1).run("synchronous").bad_records
    assert "'m': 'b'" in bad.error
    with pytest.raises(JobFailedError, match=r"(?s)after 2 attempts.*the rows to blame"):
        Job(source, mapper, max_attempts=2).run("synchronous")


def test_keys_and_values_of_different_lengths_are_refused():
    with pytest.raises(JobFailedError, match=r"(?s)3.*2|2.*3"):
        run_yielding(pa.array([1, 2, 3]), pa.array([1, 2]))


@pytest.mark.parametrize("constant", [-1, 2**62, 2**63, -(2**70), True, 0.5])
def test_one_value_for_all_rows_is_summed_exactly(constant):
    mapper = batch_mapper(lambda batch: [(batch["value"], constant)])
    source = IterableInputFormat(list(enumerate("abaa")))
    result = Job(source, mapper, Sum(), combiner=Sum(), num_reducers=1).run("synchronous")
    assert result.records == [("a", 3 * constant), ("b", constant)]
