import datetime
import math

import pyarrow
import pyarrow.parquet
import pytest
from pyarrow.compute import field
from support.reading import plan_of, read_all, values_of
from support.tables import batch_rows

from mr_dask import InputError, Job, UsageError
from mr_dask.formats import IterableInputFormat, ParquetInputFormat, ParquetOutputFormat
from mr_dask.testing import check_input_format

pytestmark = pytest.mark.compatibility

DAYS = [datetime.date(2026, 1, day) for day in (1, 2, 3)]
TABLE = pyarrow.table(
    {
        "n": range(30),
        "word": [None if n % 4 else f"w{n % 3}" for n in range(30)],
        "at": [{"day": DAYS[n % 3]} for n in range(30)],
    }
)


@pytest.fixture
def years(tmp_path):
    for year in (2024, 2025, 2026):
        (tmp_path / f"year={year}").mkdir()
        pyarrow.parquet.write_table(TABLE, tmp_path / f"year={year}/part.parquet", 7)
    return tmp_path


@pytest.mark.parametrize(
    "filters",
    [
        [("year", ">", 2024), ("n", "<", 9)],
        [[("year", "=", 2024), ("n", "in", {3, 29})], [("word", "!=", "w0")]],
        [("word", "not in", ["w1"]), ("year", "in", [2025])],
        (field("at", "day") == DAYS[1]) & (field("n") * 2 > 40) | field("word").is_null(),
        [("year", "=", 1999)],
    ],
    ids=["and", "or", "in", "expression", "nothing"],
)
@pytest.mark.parametrize("columns", [None, ["year"]])
def test_rows_are_those_that_pyarrow_keeps(years, filters, columns):
    expected = pyarrow.parquet.read_table(years, columns=columns, filters=filters).to_pylist()
    source = ParquetInputFormat(years, columns, filters=filters, block_size=900)
    assert values_of(source) == batch_rows(source) == expected


def test_a_rows_key_is_its_number_in_the_file(years):
    source = ParquetInputFormat(years / "year=2024", filters=[("n", "in", [1, 15, 16])])
    assert [(key, row["n"]) for key, row in read_all(source)] == [(1, 1), (15, 15), (16, 16)]
    check_input_format(source, [100, 700])


@pytest.mark.parametrize("filters", [[("year", "=", 2025), ("n", ">", -1)], field("year") == 2025])
def test_folders_that_cannot_match_are_never_opened(years, filters):
    for year in (2024, 2026):
        (years / f"year={year}/part.parquet").write_bytes(b"not Parquet")
    assert len(read_all(ParquetInputFormat(years, ["n"], filters=filters))) == 30


@pytest.mark.parametrize("kind", ["int64", "float64"])
def test_row_groups_that_cannot_match_are_never_read(tmp_path, kind):
    pyarrow.parquet.write_table(
        pyarrow.table({"n": pyarrow.array(range(300_000)).cast(kind)}), tmp_path / "in", 10_000
    )
    source = ParquetInputFormat(tmp_path / "in", filters=[("n", "=", 123_456)])
    result = Job(source, num_reducers=0).run("synchronous")
    assert result.records == [(123_456, {"n": 123_456})]
    assert 0 < result.counters["BYTES_READ"] < (tmp_path / "in").stat().st_size / 5


def test_our_own_folders_keep_their_types_and_text_stands_for_any(tmp_path):
    pairs = IterableInputFormat((day, {"n": day and day.day}) for day in [*DAYS, None])
    output = ParquetOutputFormat(tmp_path / "out", partition_by="day")
    Job(pairs, output=output, num_reducers=0).run("synchronous")
    for filters in ([("day", ">", DAYS[1])], [("day", "in", ["2026-01-03"]), ("n", ">", "0")]):
        source = ParquetInputFormat(tmp_path / "out", ["n"], filters=filters)
        assert (len(plan_of(source).splits), values_of(source)) == (1, [{"n": 3}])


def test_a_column_that_a_file_lacks_is_null(years):
    pyarrow.parquet.write_table(pyarrow.table({"m": [1]}), years / "year=2026/z.parquet")
    source = ParquetInputFormat(years, filters=field("n").is_null())
    assert values_of(source) == [{"m": 1, "year": 2026}]


@pytest.mark.parametrize("group_size", [1, 2, 4])
def test_statistics_never_hide_a_nan(tmp_path, group_size):
    words = pyarrow.array("abcd", pyarrow.string_view())
    table = pyarrow.table({"x": [1.0, math.nan, 1.0, 9.0], "word": words})
    pyarrow.parquet.write_table(table, tmp_path / "in", group_size)
    for filters, kept in [([("x", "!=", 1)], "bd"), (field("x").is_nan(), "b")]:
        rows = values_of(ParquetInputFormat(tmp_path / "in", filters=filters))
        assert [row["word"] for row in rows] == list(kept)


def test_a_checkpoint_tells_one_filter_from_another(years, tmp_path_factory):
    kept = tmp_path_factory.mktemp("kept")
    for last, is_reused in [(28, False), (28, True), (29, False)]:
        source = ParquetInputFormat(
            years, ["n"], filters=field("n").isin([*range(-99, 0), last, *range(99, 199)])
        )
        result = Job(source, num_reducers=0).run("synchronous", checkpoint=kept)
        assert result.records == [(last, {"n": last})] * 3
        assert bool(result.counters["REUSED_TASKS"]) == is_reused


@pytest.mark.parametrize(
    ("filters", "error", "problem"),
    [
        ([], UsageError, "Give a list"),
        (("n", "=", 1), UsageError, "Give a list"),
        ([("n", "~", 1)], UsageError, "Give a list"),
        ([("word", "in", "w1")], UsageError, "Give a list"),
        ([("m", "=", 1)], InputError, "has no column 'm'"),
        (field("m") == 1, InputError, "has no column 'm'"),
        ([("word", "<", 1)], UsageError, "its own type"),
        ([("n", "<", "many")], UsageError, "its own type"),
    ],
)
def test_a_filter_that_cannot_be_right_is_refused(years, filters, error, problem):
    with pytest.raises(error, match=problem):
        plan_of(ParquetInputFormat(years, filters=filters))
