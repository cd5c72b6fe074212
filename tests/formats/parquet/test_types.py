import datetime
import subprocess
import sys
import uuid
from decimal import Decimal
from unittest import mock
from zoneinfo import ZoneInfo

import numpy
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from support.outputs import write_parts
from support.reading import read_skipping
from support.tables import batch_rows, batches, values

from mr_dask import Job, batch_mapper
from mr_dask.core.errors import InputError
from mr_dask.formats import IterableInputFormat, ParquetInputFormat, ParquetOutputFormat
from mr_dask.formats.common.arrow import table_of_pairs

NOON = datetime.datetime(2026, 1, 1, 12)
FINE = pandas.Timestamp("2026-01-01 12:00:00.000000001")
FAR = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 2)]
NANOS = pyarrow.timestamp("ns")


def saved_column(path, array, **options):
    pyarrow.parquet.write_table(pyarrow.table({"v": array}), path, **options)
    return path


def column(format):
    return [row["v"] for row in values(format)]


def at_offset(hours):
    return NOON.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=hours)))


@pytest.mark.parametrize("nested", [False, True])
def test_int96_times_keep_their_dates(tmp_path, nested):
    times = [*FAR, None, NOON]
    expected = [[{"at": time}] for time in times] if nested else times
    path = saved_column(tmp_path / "in", expected, use_deprecated_int96_timestamps=True)
    assert repr(column(ParquetInputFormat(path))) == repr(expected)
    assert batch_rows(ParquetInputFormat(path)) == [{"v": value} for value in expected]


def test_int96_times_keep_their_nanoseconds_beside_far_dates(tmp_path):
    fine = pyarrow.array([FINE, NOON, FINE], NANOS)
    options = {"use_deprecated_int96_timestamps": True, "use_dictionary": False}
    path = saved_column(tmp_path / "in", fine, compression="none", store_schema=False, **options)
    # No Arrow array holds both, so the second time is given another day in the file.
    noon, day, last_day = (12 * 3600 * 10**9).to_bytes(8, "little"), 2_461_042, 5_373_484
    old, new = (noon + number.to_bytes(4, "little") for number in (day, last_day))
    path.write_bytes(path.read_bytes().replace(old, new))
    assert repr(column(ParquetInputFormat(path))) == repr([FINE, FAR[0].replace(hour=12), FINE])


@pytest.mark.parametrize(
    ("kind", "whole", "fine"),
    [
        (NANOS, NOON, FINE),
        (pyarrow.duration("ns"), datetime.timedelta(1), pandas.Timedelta(1)),
        (pyarrow.list_(pyarrow.struct({"t": NANOS})), [{"t": NOON}], [{"t": FINE}]),
        (pyarrow.map_(NANOS, NANOS), [(NOON, NOON)], [(NOON, FINE)]),
    ],
    ids=str,
)
def test_only_a_time_with_nanoseconds_has_a_type_of_pandas(tmp_path, kind, whole, fine):
    @batch_mapper
    def passing_on(batch):
        yield range(len(batch)), batch["v"]

    for expected in ([whole, None], [whole, fine]):
        format = ParquetInputFormat(saved_column(tmp_path / "in", pyarrow.array(expected, kind)))
        assert repr(column(format)) == repr(expected)
        job = Job(format, passing_on, num_reducers=0)
        assert repr(job.run("synchronous").records) == repr(list(enumerate(expected)))


def test_without_pandas_a_time_with_nanoseconds_is_a_bad_record(tmp_path):
    path = saved_column(tmp_path / "in", pyarrow.array([NOON, FINE], NANOS))
    script = f"""
import sys

class NoPandas:
    def find_spec(name, *rest):
        if name == "pandas":
            raise ImportError

sys.meta_path.insert(0, NoPandas)
from mr_dask import Job
from mr_dask.formats import ParquetInputFormat

result = Job(ParquetInputFormat({str(path)!r}), max_bad_records=1).run("synchronous")
print(result.records, *result.bad_records)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.startswith(repr([(0, {"v": NOON})]))
    assert "row 1 has no Python value" in printed
    assert "Install pandas" in printed


@pytest.mark.parametrize("kind", [pyarrow.timestamp("s"), pyarrow.time64("ns")], ids=str)
def test_a_time_that_python_has_no_value_for_is_a_bad_record(tmp_path, kind):
    path = saved_column(tmp_path / "in", pyarrow.array([0, 10**12 + 1, 1000], kind))
    pairs, bad = read_skipping(ParquetInputFormat(path))
    assert ([row for row, _ in pairs], len(bad)) == ([0, 2], 1)


@pytest.mark.parametrize(
    "array",
    [
        pyarrow.array([NOON, FINE, None], NANOS),
        pyarrow.array([NOON, FINE], pyarrow.timestamp("ns", "Europe/Oslo")),
        pyarrow.array([1000, 1], pyarrow.duration("ns")),
        pyarrow.array([1, 2**64 - 1], pyarrow.uint64()),
        pyarrow.array([[], [("a", None)], [("a", 1)], None], pyarrow.map_("string", "int64")),
        pyarrow.array([[("a", "b")], []], pyarrow.map_("string", "string")),
        pyarrow.array([[], [(1, 0.5)]], pyarrow.map_("int64", "float64")),
        pyarrow.array(
            [{"m": []}, {"m": [[("a", [("b", 1)])]]}],
            pyarrow.struct(
                {"m": pyarrow.list_(pyarrow.map_("string", pyarrow.map_("string", "int64")))}
            ),
        ),
        pyarrow.array([[], [bytes(16)]], pyarrow.list_(pyarrow.binary(16))).cast(
            pyarrow.list_(pyarrow.uuid())
        ),
    ],
    ids=lambda array: str(array.type),
)
@pytest.mark.parametrize("reducers", [0, 1])
def test_a_copy_of_parquet_has_the_same_values_and_type(tmp_path, array, reducers):
    path = saved_column(tmp_path / "in", array, row_group_size=1)
    source, output = ParquetInputFormat(path, block_size=40), ParquetOutputFormat(tmp_path / "out")
    Job(source, lambda _, row: [(None, row)], output=output, num_reducers=reducers).run(
        "synchronous"
    )
    assert pyarrow.parquet.read_table(tmp_path / "out")["v"].combine_chunks().equals(array)
    assert repr(column(ParquetInputFormat(tmp_path / "out"))) == repr(column(source))


@pytest.mark.parametrize(
    ("given", "kind", "expected"),
    [
        ([at_offset(1), at_offset(2)], "timestamp[us, tz=UTC]", None),
        ([at_offset(-1.5), None], "timestamp[us, tz=-01:30]", None),
        ([NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo"))], "timestamp[us, tz=Asia/Tokyo]", None),
        ([0, Decimal("1.25"), 1000], "decimal128(6, 2)", None),
        ([Decimal("1E+40"), Decimal("0.1")], "decimal256(42, 1)", None),
        ([{}, {"a": 1}], "struct<a: int64>", [{"a": None}, {"a": 1}]),
        ([[{}], [{"a": 1}]], "list<element: struct<a: int64>>", [[{"a": None}], [{"a": 1}]]),
        ([[(1, 2)], []], "list<element: list<element: int64>>", [[[1, 2]], []]),
        ([numpy.float32(0.5), pandas.NA], "float", [0.5, None]),
        ([numpy.int8(-1), numpy.uint8(255)], "int64", None),
        ([numpy.ones(2, "f4"), []], "list<element: float>", [[1, 1], []]),
        ([numpy.ones((1, 1))], "list<element: list<element: double>>", [[[1]]]),
        ([numpy.ma.array([1, 2], mask=[0, 1]), {3}], "list<element: int64>", [[1, None], [3]]),
        ([numpy.datetime64("2026-01-01"), pandas.NaT], "date32[day]", [NOON.date(), None]),
        ([NOON, FINE.to_numpy()], "timestamp[ns]", [NOON, FINE]),
        ([None, uuid.UUID(int=1)], "extension<arrow.uuid>", None),
    ],
    ids=repr,
)
def test_a_column_has_one_type_however_it_is_split(tmp_path, given, kind, expected):
    pairs = [(None, {"v": value}) for value in given]
    for parts in ([pairs], [[pair] for pair in pairs]):
        files = write_parts(ParquetOutputFormat(tmp_path, overwrite=True), *parts)
        assert {str(pyarrow.parquet.read_schema(file).types[0]) for file in files} == {kind}
        assert column(ParquetInputFormat(tmp_path)) == (expected or given)
    assert table_of_pairs(pairs).equals(pyarrow.parquet.read_table(tmp_path))


def test_a_row_with_no_fields_is_all_nulls_even_in_a_part_of_its_own(tmp_path):
    write_parts(ParquetOutputFormat(tmp_path), [(None, {})] * 2, [(None, {"v": 1})])
    assert values(ParquetInputFormat(tmp_path)) == [{"v": None}, {"v": None}, {"v": 1}]


def test_a_chosen_column_that_a_file_lacks_is_null_with_its_type(tmp_path):
    for name, table in enumerate([{"a": [1]}, {"a": [2], "b": ["x"]}, {"c": [3, 4]}]):
        pyarrow.parquet.write_table(pyarrow.table(table), tmp_path / str(name))
    format = ParquetInputFormat(tmp_path, columns=["b", "a"])
    expected = [(None, 1), ("x", 2), (None, None), (None, None)]
    assert [tuple(row.values()) for row in values(format)] == expected
    assert {batch.schema for batch in batches(format)} == {
        pyarrow.schema({"b": "string", "a": "int64"})
    }
    with pytest.raises(InputError, match="no column 'd', nor has any other file"):
        values(ParquetInputFormat(tmp_path, columns=["a", "d"]))


@pytest.mark.parametrize(
    "keys",
    [
        ["10115", "7"],
        [10115, -(2**63)],
        [0.5, 2.0],
        [False, True],
        [b"7", b"\xff%41"],
        [NOON.date()],
        [NOON, NOON.replace(microsecond=1)],
        [at_offset(1)],
        [Decimal("1.50")],
    ],
    ids=repr,
)
@pytest.mark.parametrize("others", [{}, {"n": 1}], ids=["alone", "with a column"])
def test_our_own_folders_keep_their_types(tmp_path, keys, others):
    rows = [others | {"zip": key} for key in [*keys, None]]
    write_parts(ParquetOutputFormat(tmp_path, partition_by="zip"), *([(None, r)] for r in rows))
    assert sorted(map(repr, values(ParquetInputFormat(tmp_path)))) == sorted(map(repr, rows))
    assert len({batch.schema.types[-1].id for batch in batches(ParquetInputFormat(tmp_path))}) == 1


def test_a_given_schema_may_name_a_folders_column(tmp_path):
    schema = pyarrow.schema({"zip": "string", "n": "int8"})
    output = ParquetOutputFormat(tmp_path, schema=schema, partition_by=["zip"])
    write_parts(output, [(None, {"zip": "10115", "n": 1})])
    assert values(ParquetInputFormat(tmp_path)) == [{"n": 1, "zip": "10115"}]


def test_folders_that_escape_more_than_we_do_still_read(tmp_path):
    (tmp_path / "k=5%E2%82%AC").mkdir()
    saved_column(tmp_path / "k=5%E2%82%AC" / "part", [1])
    assert values(ParquetInputFormat(tmp_path)) == [{"v": 1, "k": "5€"}]


def test_a_footer_is_parsed_once_for_all_the_splits_of_a_run(tmp_path):
    path = saved_column(tmp_path / "in", range(50), row_group_size=1)
    job = Job(ParquetInputFormat(path, block_size=200), num_reducers=0)
    with mock.patch("pyarrow.parquet.read_metadata", wraps=pyarrow.parquet.read_metadata) as parse:
        result = job.run("synchronous")
    assert result.records == [(n, {"v": n}) for n in range(50)]
    assert (len(result.tasks) > 20, parse.call_count) == (True, 1)


def test_wide_rows_are_converted_in_as_few_chunks_as_narrower_ones(tmp_path):
    def chunks(width):
        row = {f"column_{n}": n for n in range(width)}
        output = ParquetOutputFormat(tmp_path / str(width))
        job = Job(IterableInputFormat([(None, row)] * 200), output=output, num_reducers=0)
        with mock.patch("pyarrow.array", wraps=pyarrow.array) as convert:
            job.run("synchronous")
        return convert.call_count / width

    assert 0 < chunks(1000) == chunks(250)
