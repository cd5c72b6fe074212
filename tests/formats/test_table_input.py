import datetime

import duckdb
import pandas
import polars
import pyarrow
import pyarrow.compute
import pytest
from support.dividing import divide_at_random
from support.reading import read_all

from mr_dask import Job, JobFailedError, Sum, UsageError, batch_mapper
from mr_dask.formats import TableInputFormat
from mr_dask.testing import read_splits

ROWS = [{"word": "abc"[n % 3] * 20, "n": n, "tags": ["x"] * (n % 2)} for n in range(7)]
TABLE = pyarrow.Table.from_pylist(ROWS)


@batch_mapper
def by_initial(batch):
    yield pyarrow.compute.utf8_slice_codeunits(batch["word"], 0, 1), batch["n"]


@pytest.mark.compatibility
@pytest.mark.parametrize(
    "make",
    [
        lambda: pandas.DataFrame(ROWS),
        lambda: polars.DataFrame(ROWS),
        lambda: pyarrow.concat_tables([TABLE[:2], TABLE[2:]]),
        lambda: TABLE.to_reader(2),
        lambda: duckdb.from_arrow(TABLE),
    ],
    ids=["pandas", "polars", "chunks", "stream", "duckdb"],
)
def test_any_table_gives_its_numbered_rows_and_batches_again_and_again(make):
    table = TableInputFormat(make())
    for cores in (1, 3, 50):
        assert len(read_splits(table, cores)) == min(cores, len(ROWS))
        assert read_all(table, cores) == list(enumerate(ROWS))
    assert Job(table, by_initial, Sum()).run("synchronous").records == [
        ("a", 9),
        ("b", 5),
        ("c", 7),
    ]


def test_an_index_gives_columns_only_where_it_has_names():
    frame = pandas.DataFrame({"a": [1, 2, 3], "b": [0.5, None, None]})
    assert read_all(TableInputFormat(frame.iloc[[2, 0, 1]][["a"]]))[0] == (0, {"a": 3})
    assert read_all(TableInputFormat(frame.set_index("a")))[1] == (1, {"a": 2, "b": None})
    assert read_all(TableInputFormat(frame.set_index("a", drop=False)))[0][1] == {"a": 1, "b": 0.5}
    assert read_all(TableInputFormat(frame.rename_axis("row")))[2][1]["row"] == 2


def test_times_and_categories_are_plain_values():
    day = datetime.datetime(2026, 3, 1)
    frame = pandas.DataFrame({"at": [day, None], "kind": pandas.Categorical(["a", "b"])})
    rows = [row for _, row in read_all(TableInputFormat(frame.astype({"at": "M8[ns]"})))]
    assert rows == [{"at": day, "kind": "a"}, {"at": None, "kind": "b"}]
    assert type(rows[0]["at"]) is datetime.datetime
    kinds = polars.DataFrame({"kind": ["a", "b"]}, schema={"kind": polars.Categorical})
    assert read_all(TableInputFormat(kinds)) == [(0, {"kind": "a"}), (1, {"kind": "b"})]


def test_a_table_may_lack_rows_or_columns():
    assert read_all(TableInputFormat(TABLE[:0])) == []
    assert read_all(TableInputFormat(pandas.DataFrame(index=range(2)))) == [(0, {}), (1, {})]


def test_a_later_change_to_the_frame_is_not_seen():
    frame = pandas.DataFrame({"n": [1, 2]})
    table = TableInputFormat(frame)
    frame.loc[0, "n"] = 9
    assert read_all(table) == [(0, {"n": 1}), (1, {"n": 2})]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ROWS, "cannot read a list"),
        (polars.LazyFrame(ROWS), "cannot read a LazyFrame"),
        (pandas.Series([1]), "Series does not fit"),
        (pandas.DataFrame({"mixed": [1, "a"]}), "column mixed"),
        (pyarrow.table([[1], [2]], names=["a", "a"]), "share a name"),
    ],
    ids=lambda given: type(given).__name__,
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(UsageError, match=message):
        TableInputFormat(data)


def test_a_row_that_python_cannot_hold_is_a_bad_record():
    table = TableInputFormat(pyarrow.table({"day": pyarrow.array([0, 10**8, 1], "date32")}))
    with pytest.raises(JobFailedError, match="row 1 has no Python value"):
        Job(table).run("synchronous")
    assert [row for row, _ in Job(table, max_bad_records=1).run("synchronous").records] == [0, 2]


@pytest.mark.parametrize("in_batches", [False, True])
def test_division_changes_nothing(threads, monkeypatch, in_batches):
    monkeypatch.setattr("mr_dask.formats.common.tables._ROWS_PER_RUN", 16)
    monkeypatch.setattr("mr_dask.formats.common.tables._ROWS_PER_BATCH", 4)
    divide_at_random(monkeypatch, 1)
    table = TableInputFormat(pyarrow.table({"n": range(600)}), num_splits=2)
    mapper = batch_mapper(lambda batch: [(batch["n"], batch)]) if in_batches else None
    result = Job(table, mapper, num_reducers=0).run(threads)
    assert result.records == [(n, {"n": n}) for n in range(600)]
    assert result.counters["TASK_DIVISIONS"]


def test_a_checkpoint_serves_an_equal_table_and_no_other(tmp_path):
    def run(numbers):
        table = TableInputFormat(pandas.DataFrame({"n": numbers}), num_splits=2)
        result = Job(table, num_reducers=0).run("synchronous", checkpoint=tmp_path / "kept")
        assert [row["n"] for _, row in result.records] == numbers
        return result.counters["REUSED_TASKS"]

    assert [run([1, 2, 3]), run([1, 2, 3]), run([1, 2, 4])] == [0, 2, 0]


@pytest.mark.parametrize(
    "column", [pandas.period_range("2026-01", periods=2, freq="M"), pandas.cut([1, 5], [0, 3, 9])]
)
def test_periods_and_intervals_are_refused(column):
    with pytest.raises(UsageError, match=r"(?s)'when' is of pandas' type.*astype\(str\)"):
        TableInputFormat(pandas.DataFrame({"when": column}))
