import csv
import gzip
import io
from collections import Counter

import pyarrow
import pytest
from support.tables import saved, values

from mr_dask import Job, JobFailedError, Sum, TotalOrderPartitioner, batch_mapper
from mr_dask.formats import (
    CsvInputFormat,
    CsvOutputFormat,
    JsonLinesInputFormat,
    JsonLinesOutputFormat,
    ParquetInputFormat,
    ParquetOutputFormat,
)
from mr_dask.testing import read_splits

TEXT = "note,n\n" + "".join(f'"line\n{n % 7},""x""\n",{n}\n' for n in range(200))
ROWS = list(csv.DictReader(io.StringIO(TEXT)))


def by_note(_, row):
    yield row["note"], int(row["n"])


@batch_mapper
def by_note_in_batches(batch):
    yield batch["note"], batch["n"].cast(pyarrow.int64())


@pytest.mark.parametrize(
    ("output", "input"),
    [
        (CsvOutputFormat, CsvInputFormat),
        (JsonLinesOutputFormat, JsonLinesInputFormat),
        (ParquetOutputFormat, ParquetInputFormat),
    ],
)
def test_a_converted_table_gives_the_same_groups_by_record_and_by_batch(tmp_path, output, input):
    source = CsvInputFormat(saved(tmp_path, TEXT), block_size=2000)
    convert = Job(
        source, lambda _, row: [(None, row)], output=output(tmp_path / "out"), num_reducers=0
    )
    convert.run("synchronous")
    table = input(tmp_path / "out", block_size=700)
    assert values(table) == ROWS
    totals = Counter()
    for row in ROWS:
        totals[row["note"]] += int(row["n"])
    for mapper in (by_note, by_note_in_batches):
        assert Job(table, mapper, Sum()).run("synchronous").records == sorted(totals.items())


def test_a_csv_file_is_sampled_for_a_total_order(tmp_path):
    job = Job(
        CsvInputFormat(saved(tmp_path, TEXT), block_size=2000),
        lambda _, row: [(-int(row["n"]), None)],
        partitioner=TotalOrderPartitioner(),
        num_reducers=3,
    )
    assert [key for key, _ in job.run("synchronous").records] == list(range(-199, 1))


def test_a_mappers_failure_names_the_csv_row(tmp_path):
    job = Job(CsvInputFormat(saved(tmp_path, "note,n\na,1\nb,x\n")), by_note, max_attempts=1)
    with pytest.raises(JobFailedError, match="in, byte 11"):
        job.run("synchronous")


def test_an_indexed_gzip_csv_becomes_parquet_on_s3(tmp_path, s3):
    text = "note,n\n" + "".join(f'"{n:x}\n{n},{"x" * 40}\n",{n}\n' for n in range(12_000))
    source = CsvInputFormat(
        saved(tmp_path, gzip.compress(text.encode()), "in.gz"), block_size="200K"
    )
    url, options = f"{s3.new_folder()}/out", {"storage_options": s3.storage_options}
    assert len(read_splits(source)) > 2
    Job(source, by_note, output=ParquetOutputFormat(url, **options), num_reducers=0).run(
        "synchronous"
    )
    rows = values(ParquetInputFormat(url, ["value"], block_size="32K", **options))
    assert rows == [{"value": n} for n in range(12_000)]
