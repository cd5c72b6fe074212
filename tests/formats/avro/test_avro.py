import datetime
import decimal
import io
import random
import sys
import time
import uuid
from itertools import chain
from pathlib import Path

import dask
import fastavro
import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.outputs import write_parts
from support.reading import read_all, read_skipping

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import InputError, OutputError, UsageError
from mr_dask.core.plain import MapItems
from mr_dask.formats import AvroInputFormat, AvroOutputFormat
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.testing import read_splits

pytestmark = pytest.mark.compatibility

AVRO_CODECS = ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"]
SCHEMA = {
    "type": "record",
    "name": "Node",
    "fields": [
        {"name": "id", "type": "int"},
        {"name": "data", "type": "bytes"},
        {"name": "next", "type": ["null", "Node"], "default": None},
    ],
}
NODES = [{"id": n, "data": b"x" * n, "next": None} for n in range(12)]

DATE = {"type": "int", "logicalType": "date"}
INSTANT = {"type": "long", "logicalType": "timestamp-micros"}


def schema_with(kind):
    return {"type": "record", "name": "Event", "fields": [{"name": "at", "type": kind}]}


def write(path, records, codec="null", schema=SCHEMA):
    with path.open("wb") as stream:
        fastavro.writer(
            stream, schema, records, codec, sync_interval=20, sync_marker=b"0123" * 3 + b"sync"
        )
    return path


def read(path, split_size=None):
    return [record for _, record in read_all(AvroInputFormat(path, max_split_size=split_size))]


def read_by_fastavro(part):
    reader = fastavro.reader(io.BytesIO(Path(part).read_bytes()))
    return reader.metadata["avro.schema"], list(reader)


def nodes(following):
    fields = {"id": st.integers(-(2**31), 2**31 - 1), "data": st.binary(), "next": following}
    return st.fixed_dictionaries(fields)


@settings(max_examples=60)
@given(
    st.lists(nodes(st.none() | nodes(st.none())), max_size=20),
    st.sampled_from(AVRO_CODECS),
    st.integers(5, 300),
)
def test_splits_are_invisible(tmp_path, records, codec, split_size):
    path = write(tmp_path / "f.avro", records, codec)
    pairs = read_all(AvroInputFormat(path, max_split_size=split_size))
    assert [record for _, record in pairs] == records
    with path.open("rb") as stream:
        blocks = fastavro.block_reader(stream)
        places = [(block.offset, n) for block in blocks for n in range(block.num_records)]
    assert [key for key, _ in pairs] == places


def test_every_byte_may_begin_a_split(tmp_path):
    splits = read_splits(AvroInputFormat(write(tmp_path / "f", NODES), max_split_size=1))
    assert [record for _, record in chain(*splits)] == NODES
    assert sum(map(bool, splits)) > 2


def test_batches_have_a_column_for_each_field(tmp_path):
    source = AvroInputFormat(write(tmp_path / "f", NODES))
    (split,) = source.get_splits(PlanContext())
    batches = source.create_batch_reader(split, TaskContext())
    assert [row for batch in batches for row in batch.to_pylist()] == NODES


def test_a_file_may_hold_values_that_are_not_records_or_no_bytes_at_all(tmp_path):
    (tmp_path / "empty").touch()
    write(tmp_path / "f", ["a", None], schema=["null", "string"])
    assert read(tmp_path) == ["a", None]


@pytest.mark.parametrize("codec", [None, "deflate", "snappy", "zstd", "bz2", "xz"])
@pytest.mark.parametrize("schema", [None, SCHEMA], ids=["inferred", "given"])
def test_parts_read_back_with_one_schema_even_when_empty(tmp_path, codec, schema):
    output = AvroOutputFormat(tmp_path / "out", schema=schema, compression=codec)
    empty, full = write_parts(output, [], [(None, node) for node in NODES])
    assert full.endswith("part-r-00001.avro")
    assert read(tmp_path / "out") == NODES
    assert read_by_fastavro(full) == (read_by_fastavro(empty)[0], NODES)


def test_the_inferred_schema_widens_within_and_across_parts(tmp_path):
    first = [("a", {"n": 1, "tags": []}), ("b", {"n": None, "at": {"x": 1}})]
    second = [("c", {"n": 0.5, "tags": ("t", None), "at": {"y": True}})]
    parts = write_parts(AvroOutputFormat(tmp_path / "out"), first, second)
    assert len({read_by_fastavro(part)[0] for part in parts}) == 1
    assert read(tmp_path / "out") == [
        {"key": "a", "n": 1.0, "tags": [], "at": None},
        {"key": "b", "n": None, "tags": None, "at": {"x": 1, "y": None}},
        {"key": "c", "n": 0.5, "tags": ["t", None], "at": {"x": None, "y": True}},
    ]


def test_inferred_types_keep_their_values(tmp_path):
    moment = datetime.datetime(2001, 2, 3, 4, 5, 6, 7)
    values = [True, -(2**63), 0.1, "é", b"\xff", uuid.UUID(int=5), numpy.int32(7), [[1], []]]
    values += [moment, moment.replace(tzinfo=datetime.UTC), moment.date(), moment.time()]
    write_parts(AvroOutputFormat(tmp_path / "out"), [(0, tuple(values))])
    (record,) = read(tmp_path / "out")
    assert list(record.values()) == [0, *values]


def test_rows_are_written_as_they_were_when_yielded(tmp_path):
    def reusing_one_row():
        row = {}
        for row["n"] in range(20_000):
            yield None, row

    write_parts(AvroOutputFormat(tmp_path / "out"), reusing_one_row())
    assert read(tmp_path / "out", 10_000) == [{"n": n} for n in range(20_000)]


@pytest.mark.parametrize(
    ("schema", "parts", "cause"),
    [
        (None, [[{"n": 1}, {"n": "a"}]], "'n' .* mixes int and str"),
        (None, [[{"n": True}], [{"n": [1]}]], "'n' .* mixes bool and list"),
        (None, [[{"n": 2**53 + 1}, {"n": 1}], [{"n": 0.5}]], "'n' .* mixes float and int beyond"),
        (None, [[{"n": datetime.time(1, tzinfo=datetime.UTC)}]], "time with a zone"),
        (None, [[{"a b": 1}]], "'a b' is not a field name"),
        (None, [[{"n": decimal.Decimal("NaN")}]], "Decimal is NaN"),
        (None, [[{"n": numpy.datetime64(1, "ns")}]], "finer than a microsecond"),
        (schema_with(DATE), [[{"at": datetime.datetime(2026, 1, 1, 12)}]], "not a date"),
        (None, [[{"n": 2**63}]], "do not fit in a long"),
        (SCHEMA, [[{"id": 2**31, "data": b""}]], "2147483648"),
        (SCHEMA, [[{"id": 1, "data": b"", "other": 2}]], "other"),
        (SCHEMA, [[{"data": b""}]], "id"),
    ],
)
def test_rows_that_would_be_changed_are_refused(tmp_path, schema, parts, cause):
    output = AvroOutputFormat(tmp_path / "out", schema=schema)
    with pytest.raises(OutputError, match=f"as Avro: .*{cause}"):
        write_parts(output, *([(None, row) for row in part] for part in parts))


@pytest.mark.parametrize(
    "options", [{"compression": "gzip"}, {"schema": {"type": "record"}}, {"schema": "string"}]
)
def test_wrong_options_are_refused(options):
    with pytest.raises(UsageError, match="Give"):
        AvroOutputFormat("out", **options)


@pytest.mark.parametrize("format_class", [AvroInputFormat, AvroOutputFormat])
def test_without_fastavro_the_error_names_the_extra(monkeypatch, format_class):
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(UsageError, match=r'pip install "mr-dask\[avro\]"'):
        format_class("f")


def test_a_file_cut_off_within_a_block_or_its_header_fails(tmp_path):
    path = write(tmp_path / "f", NODES)
    data = path.read_bytes()
    for length in range(1, len(data)):
        if not data[:length].endswith(b"sync"):
            path.write_bytes(data[:length])
            with pytest.raises(InputError, match=r"f, byte \d+: .*cut off"):
                read(path, 100)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy"])
def test_damage_raises_no_error_but_ours(tmp_path, codec):
    path = write(tmp_path / "f", NODES[:8], codec)
    data, failures, chance = path.read_bytes(), 0, random.Random(0)
    for at in range(len(data)):
        path.write_bytes(data[:at] + bytes([data[at] ^ chance.randint(1, 255)]) + data[at + 1 :])
        try:
            assert len(read(path)) == 8
        except InputError:
            failures += 1
    assert failures > len(data) / 2


def test_a_wrong_snappy_checksum_fails(tmp_path):
    path = write(tmp_path / "f", [{"id": 1, "data": b"payload"}], "snappy")
    path.write_bytes(path.read_bytes().replace(b"payload", b"paylord"))
    with pytest.raises(InputError, match="checksum"):
        read(path)


@pytest.mark.parametrize("codec", AVRO_CODECS)
def test_a_block_past_the_record_limit_is_refused(tmp_path, codec):
    path = write(tmp_path / "f", [{"id": 1, "data": bytes(10_000)}], codec)
    with (
        dask.config.set({"mr-dask.max-record-size": "8KiB"}),
        pytest.raises(InputError, match="max-record-size"),
    ):
        read(path)


@pytest.fixture
def five_hours_west():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("kind", "holding"),
    [
        (INSTANT, lambda at: at),
        (["null", INSTANT | {"logicalType": "timestamp-millis"}], lambda at: at),
        ({"type": "array", "items": INSTANT}, lambda at: [at]),
        ({"type": "map", "values": ["null", INSTANT]}, lambda at: {"a": at}),
        (["null", INSTANT, "Event"], lambda at: {"at": {"at": at}}),
    ],
)
def test_a_naive_time_is_utc_on_every_machine(tmp_path, five_hours_west, kind, holding):
    noon = datetime.datetime(2026, 1, 1, 12)
    pairs = [(None, {"at": holding(at)}) for at in (noon, numpy.datetime64(noon, "ns"))]
    write_parts(AvroOutputFormat(tmp_path, schema=schema_with(kind)), pairs)
    assert read(tmp_path) == [{"at": holding(noon.replace(tzinfo=datetime.UTC))}] * 2


def test_a_given_schema_takes_numpy_values(tmp_path):
    output = AvroOutputFormat(tmp_path, schema=schema_with({"type": "array", "items": "boolean"}))
    write_parts(output, [(None, {"at": numpy.arange(2) > 0})])
    assert read(tmp_path) == [{"at": [False, True]}]


def test_binary_metadata_in_the_header_is_passed_over(tmp_path):
    path = tmp_path / "f"
    with path.open("wb") as stream:
        fastavro.writer(stream, SCHEMA, NODES, metadata={"digest": "????"})
    path.write_bytes(path.read_bytes().replace(b"????", b"\xff\xfe\0\x80"))
    assert read(path) == NODES


def test_a_year_past_9999_is_a_bad_record_and_its_neighbours_are_read(tmp_path):
    path = tmp_path / "f"
    with path.open("wb") as stream:
        days = [0, 3_000_000, 1, -800_000, 2]
        fastavro.writer(stream, schema_with(DATE), [{"at": day} for day in days])
    pairs, bad = read_skipping(AvroInputFormat(path))
    assert [(index, row["at"].day) for (_, index), row in pairs] == [(0, 1), (2, 2), (4, 3)]
    assert [record.offset for record in bad] == [pairs[0][0][0]] * 2
    with pytest.raises(InputError, match=r"(?s)f, byte \d+: record 1 .* no Python value.*max_bad"):
        read(path)


def test_a_map_from_arrow_becomes_a_map_if_its_keys_are_text(tmp_path):
    rows = [{"m": [], "n": MapItems()}, {"m": MapItems([("a", 1)]), "n": MapItems([(1, 2)])}]
    write_parts(AvroOutputFormat(tmp_path), *([(None, row)] for row in rows))
    assert read(tmp_path) == [{"m": {}, "n": []}, {"m": {"a": 1}, "n": [[1, 2]]}]
