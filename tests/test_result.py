import datetime
import subprocess
import sys
from collections import namedtuple
from decimal import Decimal
from uuid import UUID

import pandas
import pyarrow.parquet
import pytest

from mr_dask import Job, JobFailedError, Sum, UsageError, task_context
from mr_dask.formats import (
    IterableInputFormat,
    NullOutputFormat,
    ParquetOutputFormat,
    TableInputFormat,
    TextInputFormat,
    TextOutputFormat,
)

Point = namedtuple("Point", "x y")


def result_of(pairs, output=None):
    return Job(IterableInputFormat(pairs), output=output, num_reducers=0).run("synchronous")


@pytest.mark.parametrize(
    "pairs",
    [
        [("a", 1), ("b", 2.5)],
        [((1, "a"), {"n": [1]}), ((2, "b"), {"m": None})],
        [(None, Point(Decimal("1.5"), datetime.date(2026, 3, 1)))],
    ],
)
def test_the_table_is_the_one_that_parquet_output_holds(pairs, tmp_path):
    result_of(pairs, ParquetOutputFormat(tmp_path))
    stored = pyarrow.parquet.read_table(tmp_path)
    assert result_of(pairs).to_arrow().equals(stored)
    assert list(result_of(pairs).to_pandas()) == stored.column_names


def test_a_dataframe_keeps_large_integers_beside_nulls():
    large = 2**62 + 1
    rows = [
        {
            "n": large,
            "u": 2**63 + 1,
            "list": [large, None],
            "dict": {"n": large},
            "id": UUID(int=1),
        },
        {"n": None, "u": None, "list": None, "dict": {"n": None}, "id": None},
    ]
    assert result_of((None, row) for row in rows).to_pandas().to_dict("records") == rows


def test_a_dataframe_comes_back_as_it_went_in():
    frame = pandas.DataFrame({"word": ["a", None], "n": [1, 2], "share": [0.5, None]})
    job = Job(TableInputFormat(frame), lambda _, row: [(None, row)], num_reducers=0)
    pandas.testing.assert_frame_equal(job.run("synchronous").to_pandas(), frame)


def test_a_job_that_gives_no_pairs_has_an_empty_table():
    result = Job(IterableInputFormat([(1, 2)]), reducer=lambda *_: ()).run("synchronous")
    assert (len(result.to_arrow()), len(result.to_pandas())) == (0, 0)


def test_pairs_that_went_elsewhere_are_not_an_empty_table(tmp_path):
    first = Job(IterableInputFormat([(1, 2)]))
    for result in [
        result_of([(1, 2)], TextOutputFormat(tmp_path)),
        result_of([(1, 2)], NullOutputFormat()),
        Job(first).run("synchronous").stages[0],
    ]:
        with pytest.raises(UsageError, match="went to its output, or to the next job"):
            result.to_pandas()
    with pytest.raises(JobFailedError) as failure:
        Job(first, lambda *_: 1 / 0).run("synchronous")
    with pytest.raises(UsageError, match="failed, and has no table"):
        failure.value.result.to_arrow()


def test_a_column_of_two_types_is_named():
    with pytest.raises(UsageError, match="the column 'value' cannot hold"):
        result_of([(1, 2), (2, "b")]).to_arrow()


def test_without_pandas_there_is_a_remedy(monkeypatch):
    result = result_of([(1, 2)])
    result.to_arrow()
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(UsageError, match="pip install pandas"):
        result.to_pandas()


def test_importing_the_formats_imports_no_table_library():
    check = (
        "import sys, mr_dask.formats; assert not {'pandas', 'polars', 'pyarrow'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", check], check=True)


def test_total_counters_are_the_users_and_the_bad_records_of_every_job(tmp_path):
    def count(_, number):
        task_context().increment("SEEN")
        task_context().increment("BALANCE", -1)
        yield "n", 6 // int(number)

    (tmp_path / "in").write_text("1\nx\n2\n")
    first = Job(TextInputFormat(tmp_path / "in"), count, Sum(), combiner=Sum(), max_bad_records=1)
    job = Job(first, count, output=TextOutputFormat(tmp_path / "out", overwrite=True))
    for _ in range(2):
        result = job.run("synchronous", checkpoint=tmp_path / "kept")
        assert result.total_counters == {"SEEN": 3, "BALANCE": -3, "BAD_RECORDS": 1}
    assert result.counters["REUSED_TASKS"]
