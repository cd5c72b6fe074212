"""Text that is read as indices gives what Arrow's own reader gives."""

import random

import pyarrow
import pyarrow.parquet
import pytest

from mr_dask.formats.parquet import reader
from mr_dask.formats.parquet.dictionaries import MIN_ROWS

WORDS = ["", "a", "north", "naïve", "seventeen letters", "x" * 300]
ROWS = 3 * MIN_ROWS + 5


@pytest.mark.parametrize("words", [WORDS, [*WORDS, None], [None], [""]])
@pytest.mark.parametrize("columns", [None, ["kind"], ["kind", "nested"]])
def test_repeated_text_is_spelled_out_as_arrow_does(tmp_path, monkeypatch, words, columns):
    def noting(batch, fields):
        spelled.update(field.name for field in fields)
        return spelled_out(batch, fields)

    spelled, spelled_out = set(), reader.spelled_out
    monkeypatch.setattr(reader, "spelled_out", noting)
    kinds = pyarrow.array(random.Random(0).choices(words, k=ROWS), "string")
    table = pyarrow.table(
        {
            "nested": pyarrow.StructArray.from_arrays([kinds, kinds], ["kind", "other"]),
            "unique": [f"id-{number}" for number in range(ROWS)],
            "kind": kinds,
        }
    )
    pyarrow.parquet.write_table(table, path := tmp_path / "table.parquet")

    with path.open("rb") as stream:
        groups = reader.GroupReader(stream, pyarrow.parquet.read_metadata(path))
        found = pyarrow.Table.from_batches(groups.batches(0, columns, MIN_ROWS + 1))
    found.validate(full=True)
    assert found == pyarrow.parquet.read_table(path, columns=columns)
    assert spelled == {"kind"}
