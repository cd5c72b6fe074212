"""ORC and Arrow files. Parquet has tests of its own."""

import datetime
import decimal
import gzip

import pyarrow
import pyarrow.feather
import pyarrow.orc
import pytest
from support.reading import plan_of, read_all, values_of, written
from support.tables import batch_rows

from mr_dask import InputError
from mr_dask.formats import ArrowInputFormat, OrcInputFormat
from mr_dask.protocol.reading import read_split
from mr_dask.testing import check_input_format, read_splits

pytestmark = pytest.mark.compatibility

ROWS = [
    {
        "tags": ["x"] * (n % 3),
        "n": n,
        "a.b": None if n % 7 else "é",
        "at": {"day": datetime.date(2026, 1, 1 + n % 9), "sum": decimal.Decimal(n) / 4},
    }
    for n in range(50)
]
TABLE = pyarrow.Table.from_pylist(ROWS)


def write_orc(table, path):
    pyarrow.orc.write_table(table, path, batch_size=9, stripe_size=1)


def write_feather(table, path):
    pyarrow.feather.write_feather(table, path, chunksize=9)


def write_stream(table, path):
    with pyarrow.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 9)


SPLITTABLE = [(OrcInputFormat, write_orc), (ArrowInputFormat, write_feather)]
ALL = [*SPLITTABLE, (ArrowInputFormat, write_stream)]


@pytest.mark.parametrize(("kind", "write"), SPLITTABLE)
def test_rows_keep_their_numbers_at_every_split_size(tmp_path, kind, write):
    write(TABLE, tmp_path / "in")
    source = kind(tmp_path / "in", block_size=500)
    assert read_all(source) == list(enumerate(ROWS))
    assert batch_rows(source) == ROWS
    assert sum(map(bool, read_splits(source))) > 3
    guessed = plan_of(source, estimate=True).splits
    assert [read_split(source, split) for split in guessed] == read_splits(source)
    check_input_format(source, [90, 333, 1000, 2500])


def test_an_arrow_stream_is_read_whole_and_may_be_compressed(tmp_path):
    write_stream(TABLE, path := tmp_path / "in.arrow")
    packed = written(tmp_path / "in.arrow.gz", gzip.compress(path.read_bytes()))
    source = ArrowInputFormat([path, packed], block_size=100)
    assert read_splits(source) == [list(enumerate(ROWS))] * 2


@pytest.mark.parametrize(("kind", "write"), ALL)
def test_columns_and_folders_are_as_in_parquet(tmp_path, kind, write):
    for year, table in [(2025, TABLE.select(["n"])[:1]), (2026, TABLE[:1])]:
        (tmp_path / f"year={year}").mkdir()
        write(table, tmp_path / f"year={year}" / "part")
    rows = values_of(kind(tmp_path, ["year", "a.b", "n", "tags"]))
    assert [list(row.values()) for row in rows] == [[2025, None, 0, None], [2026, "é", 0, []]]
    assert values_of(kind(tmp_path, ["year"])) == [{"year": 2025}, {"year": 2026}]
    assert values_of(kind(tmp_path))[0] == {"n": 0, "year": 2025}
    with pytest.raises(InputError, match="has no column 'm'"):
        read_all(kind(tmp_path, ["m"]))


@pytest.mark.parametrize(("kind", "write"), ALL)
def test_a_cut_off_or_foreign_file_is_named(tmp_path, kind, write):
    write(TABLE, path := tmp_path / "in")
    for data in (path.read_bytes()[:-30], b"n,m\n1,2\n"):
        with pytest.raises(InputError, match="in: this cannot be read as"):
            read_all(kind(written(path, data)))
