import datetime

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tables import batch_rows, read, values

from mr_dask.core.errors import InputError, UsageError
from mr_dask.formats import CombineFileInputFormat, ParquetInputFormat
from mr_dask.testing import check_input_format, read_splits

pytestmark = pytest.mark.compatibility

ROWS = [
    {"n": n, "day": datetime.date(2026, 1, 1 + n % 9), "tags": ["x"] * (n % 3), "at": {"x": n / 2}}
    for n in range(100)
]


def saved_table(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path, **options)
    return path


@settings(max_examples=25)
@given(st.integers(0, 100), st.integers(5, 60), st.integers(200, 5000))
def test_rows_are_those_of_a_whole_read_by_pyarrow(tmp_path, count, group_size, size):
    path = saved_table(tmp_path / "in", ROWS[:count], row_group_size=group_size)
    expected = pyarrow.parquet.read_table(path).to_pylist()
    format = ParquetInputFormat(path, block_size=size)
    assert read(format) == list(enumerate(expected))
    assert batch_rows(format) == expected


def test_row_groups_spread_over_splits(tmp_path):
    path = saved_table(tmp_path / "in.parquet.gzip", ROWS, row_group_size=25, compression="gzip")
    splits = read_splits(ParquetInputFormat(path, block_size=100))
    assert [len(pairs) for pairs in splits if pairs] == [25] * 4
    check_input_format(ParquetInputFormat(path), [300, 1000])


def test_columns_are_chosen_and_ordered(tmp_path):
    format = ParquetInputFormat(saved_table(tmp_path / "in", ROWS[:1]), columns=["at", "n"])
    assert [list(row.items()) for row in values(format)] == [[("at", {"x": 0}), ("n", 0)]]


def test_a_missing_column_is_named_with_those_there_are(tmp_path):
    with pytest.raises(InputError, match=r"in has no column 'm'\.\nChoose from: n, day, tags, at"):
        values(ParquetInputFormat(saved_table(tmp_path / "in", ROWS), columns=["m"]))
    with pytest.raises(UsageError, match="columns cannot be 'n'"):
        ParquetInputFormat("in", columns="n")


def test_hive_folders_below_the_given_path_become_columns(tmp_path):
    root = tmp_path / "run=7"
    rows = [
        {"n": 1, "year": 2025, "zip": "01"},
        {"n": 2, "year": 2026, "zip": "a/b é"},
        {"n": 3, "year": None, "zip": "12"},
    ]
    pyarrow.parquet.write_to_dataset(pyarrow.Table.from_pylist(rows), root, ["year", "zip"])
    for format in (
        ParquetInputFormat(root),
        ParquetInputFormat(f"{root}/year=*/*/*.parquet"),
        CombineFileInputFormat(ParquetInputFormat(root)),
    ):
        assert values(format) == batch_rows(format) == rows
    assert values(ParquetInputFormat(root, ["zip"])) == [{"zip": row["zip"]} for row in rows]
    assert values(ParquetInputFormat(next(root.glob("year=2025/*/*")))) == [{"n": 1}]


@pytest.mark.parametrize(
    ("damage", "place"),
    [
        (lambda data: data[:-9], "in: "),
        (lambda data: b"", "in: "),
        (lambda data: b"id,name\n1,Ada\n", "in: "),
        (lambda data: data[:-8] + b"\xff\xff\xff\x7fPAR1", "in: "),
        (lambda data: data[:4] + b"\xff" * 40 + data[44:], "in, byte 4: "),
    ],
)
def test_a_damaged_file_is_named(tmp_path, damage, place):
    path = saved_table(tmp_path / "in", ROWS)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{place}this cannot be read as Parquet"):
        values(ParquetInputFormat(path))
