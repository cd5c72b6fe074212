import csv
import datetime
import decimal
import json
import math
import re
from collections import namedtuple
from pathlib import Path

import numpy
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.outputs import write_parts
from support.tables import values

from mr_dask.core.errors import InputError, OutputError, UsageError
from mr_dask.formats import (
    CsvInputFormat,
    CsvOutputFormat,
    JsonLinesInputFormat,
    JsonLinesOutputFormat,
    ParquetInputFormat,
    ParquetOutputFormat,
    TextOutputFormat,
)
from mr_dask.formats.common.row_buffer import RowBuffer

pytestmark = pytest.mark.compatibility

Point = namedtuple("Point", "x y")


def text_of(output, *pairs):
    [part] = write_parts(output, pairs)
    return Path(part).read_bytes().decode()


@pytest.mark.parametrize(
    ("output", "input", "codec", "suffix"),
    [
        (CsvOutputFormat, CsvInputFormat, None, ".csv"),
        (CsvOutputFormat, CsvInputFormat, "gzip", ".csv.gz"),
        (JsonLinesOutputFormat, JsonLinesInputFormat, None, ".jsonl"),
        (JsonLinesOutputFormat, JsonLinesInputFormat, "zstd", ".jsonl.zst"),
        *(
            (ParquetOutputFormat, ParquetInputFormat, codec, ".parquet")
            for codec in (None, "snappy", "gzip", "zstd", "lz4", "brotli")
        ),
    ],
)
def test_parts_read_back_with_empty_ones_among_them(tmp_path, output, input, codec, suffix):
    parts = write_parts(output(tmp_path, compression=codec), [], [("é", 'a,"\n')], [("b", "")])
    assert [Path(part).name for part in parts] == [f"part-r-0000{n}{suffix}" for n in range(3)]
    assert values(input(tmp_path)) == [{"key": "é", "value": 'a,"\n'}, {"key": "b", "value": ""}]


@pytest.mark.parametrize(
    ("pair", "row"),
    [
        ((("a", 1), (2, 3)), {"key_0": "a", "key_1": 1, "value_0": 2, "value_1": 3}),
        (("a", {"n": 1}), {"key": "a", "n": 1}),
        ((None, Point(1, 2)), {"x": 1, "y": 2}),
        ((None, 1), {"key": None, "value": 1}),
    ],
)
def test_a_pair_becomes_the_keys_columns_and_the_values(tmp_path, pair, row):
    assert json.loads(text_of(JsonLinesOutputFormat(tmp_path), pair)) == row


def test_a_column_that_both_key_and_value_give_is_refused(tmp_path):
    with pytest.raises(OutputError, match="both give a column named 'key'"):
        write_parts(CsvOutputFormat(tmp_path), [("a", {"key": 1})])


@pytest.mark.parametrize("value", [2**100 + 1, [math.nan, None], {"a": -math.inf}, "\udc80", None])
def test_json_keeps_values_that_fast_encoders_change(tmp_path, value):
    write_parts(JsonLinesOutputFormat(tmp_path), [(1, [value])])
    assert repr(values(JsonLinesInputFormat(tmp_path))) == repr([{"key": 1, "value": [value]}])


def test_json_spells_dates_bytes_and_numpy_values(tmp_path):
    pair = datetime.date(2026, 1, 2), [b"hi", numpy.float64(0.5), numpy.arange(2)]
    expected = '{"key":"2026-01-02","value":["aGk=",0.5,[0,1]]}\n'
    assert text_of(JsonLinesOutputFormat(tmp_path), pair) == expected


@pytest.mark.parametrize("beside", [0, math.nan, "\ud800"], ids=["plain", "nan", "surrogate"])
@pytest.mark.parametrize("nested", [False, True])
def test_json_refuses_keys_that_it_would_spell_alike(tmp_path, beside, nested):
    value = {1: "a", "1": beside}
    with pytest.raises(OutputError, match='would both become "1"'):
        write_parts(JsonLinesOutputFormat(tmp_path), [(None, [value] if nested else value)])


def test_json_spells_other_keys_as_text_and_keeps_their_order(tmp_path):
    pair = None, {"b": {2: 0, 1: 0}, "a": {"1": 0}}
    assert text_of(JsonLinesOutputFormat(tmp_path), pair) == '{"b":{"2":0,"1":0},"a":{"1":0}}\n'


def test_json_refuses_an_object_that_it_cannot_spell(tmp_path):
    with pytest.raises(OutputError, match="JSON has no object"):
        write_parts(JsonLinesOutputFormat(tmp_path), [(1, object())])


@settings(max_examples=50)
@given(
    st.lists(st.tuples(*[st.text('a ,;"\r\n\ufeff', max_size=3)] * 2), max_size=4), st.booleans()
)
def test_any_text_reads_back_from_csv(tmp_path, pairs, header):
    [part] = write_parts(CsvOutputFormat(tmp_path, header=header, overwrite=True), pairs)
    rows = values(CsvInputFormat(tmp_path, delimiter=",", header=header))
    assert [tuple(row.values() if header else row) for row in rows] == pairs
    with open(part, newline="", encoding="utf-8") as file:
        assert list(map(tuple, csv.reader(file)))[header:] == pairs


def test_csv_matches_fields_to_columns_by_name(tmp_path):
    output = CsvOutputFormat(tmp_path, delimiter=";", columns=["a", "b"])
    text = text_of(output, (None, {"b": 1.5, "a": b"x"}), (None, {"b": 2}))
    assert text == "a;b\nx;1.5\n;2\n"


def test_csv_refuses_a_field_that_has_no_column(tmp_path):
    with pytest.raises(OutputError, match=r"(?s)a column, 'b', .*columns="):
        write_parts(CsvOutputFormat(tmp_path), [(1, {"a": 1}), (2, {"b": 1})])


def test_formulas_are_escaped_when_asked_and_numbers_never(tmp_path):
    pairs = [(None, {"=h": cell}) for cell in ("=1+1", " @x", "-2", "\t", -2, "a=b")]
    escaped = text_of(CsvOutputFormat(tmp_path / "on", escape_formulas=True), *pairs)
    assert escaped == "'=h\n'=1+1\n' @x\n'-2\n'\t\n-2\na=b\n"
    assert text_of(CsvOutputFormat(tmp_path / "off"), *pairs) == escaped.replace("'", "")


WIDENING = [{"a": None, "s": {"x": 1}}, {"a": 1, "s": {"y": []}}, {"a": 0.5, "b": ["t"]}]
WIDENED = [
    {"a": None, "s": {"x": 1, "y": None}, "b": None},
    {"a": 1.0, "s": {"x": None, "y": []}, "b": None},
    {"a": 0.5, "s": None, "b": ["t"]},
]


def test_parquet_parts_share_the_widest_schema(tmp_path):
    parts = write_parts(ParquetOutputFormat(tmp_path), [], *([(None, row)] for row in WIDENING))
    assert len({pyarrow.parquet.read_schema(part) for part in parts}) == 1
    assert pyarrow.parquet.read_table(tmp_path).to_pylist() == WIDENED


def test_parquet_widens_across_row_groups_under_a_small_budget(tmp_path, monkeypatch):
    add = RowBuffer.add
    monkeypatch.setattr(RowBuffer, "add", lambda *given: add(*given) or True)
    monkeypatch.setattr("mr_dask.formats.parquet.writer._MAX_ROW_GROUP_BYTES", 1)
    [part] = write_parts(ParquetOutputFormat(tmp_path), [(None, row) for row in WIDENING])
    assert pyarrow.parquet.read_metadata(part).num_row_groups == 3
    assert values(ParquetInputFormat(tmp_path)) == WIDENED


def test_an_empty_parquet_output_is_an_empty_table(tmp_path):
    write_parts(ParquetOutputFormat(tmp_path), [], [])
    assert pyarrow.parquet.read_table(tmp_path).num_rows == 0
    assert values(ParquetInputFormat(tmp_path)) == []


def test_parquet_takes_a_row_as_it_was_when_yielded(tmp_path):
    def reusing():
        seen = []
        for n in range(2):
            seen.append(n)
            yield n, seen

    write_parts(ParquetOutputFormat(tmp_path), reusing())
    assert [row["value"] for row in values(ParquetInputFormat(tmp_path))] == [[0], [0, 1]]


@pytest.mark.parametrize(
    "column",
    [
        [1, "a"],
        ["a", b"a"],
        [["a"], [b"a"]],
        [{"x": "a"}, {"x": b"a"}],
        [[("a", b"a")], []],
        [decimal.Decimal("1.1"), 2.5],
        [datetime.datetime(2026, 1, 1), 5],
        [datetime.timedelta(1), 5],
        [datetime.time(1, tzinfo=datetime.UTC), None],
        [0.5, True],
        [0.5, 2**53 + 1],
        [1, 2**70],
        [-1, 2**63],
        [[{}], None],
        [datetime.date(2026, 1, 1), pandas.Timestamp("2026-01-01 12:00")],
        [datetime.date(2026, 1, 1), numpy.datetime64("2026-01-01T12")],
        [numpy.float32(1), numpy.True_],
        [numpy.float64(1), numpy.int64(2**53 + 1)],
        [datetime.datetime.max, numpy.datetime64(1, "ns")],
        [datetime.date(2026, 1, 1), datetime.datetime(2026, 1, 1, 12)],
        [datetime.datetime(2026, 1, 1), datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)],
    ],
)
def test_parquet_refuses_a_column_that_it_would_change(tmp_path, column):
    pairs = list(enumerate(column))
    for parts in ([pairs], [pairs[:1], pairs[1:]]):
        with pytest.raises(OutputError, match=r"cannot be written as Parquet: .*value"):
            write_parts(ParquetOutputFormat(tmp_path / "out"), *parts)
        assert not (tmp_path / "out").exists()


def test_a_given_schema_sets_the_types_and_is_enforced(tmp_path):
    schema = pyarrow.schema({"key": pyarrow.string(), "value": pyarrow.uint64()})
    output = ParquetOutputFormat(tmp_path, schema=schema, overwrite=True)
    parts = write_parts(output, [("a", 2**63)], [])
    assert [pyarrow.parquet.read_schema(part) for part in parts] == [schema, schema]
    for value in (1.5, -1, {"other": 1}):
        with pytest.raises(OutputError, match="cannot hold its values"):
            write_parts(output, [("a", value)])


@pytest.mark.parametrize("name", ["key", "place"])
def test_routed_parquet_reads_back_here_and_in_pyarrow(tmp_path, name):
    keys = ["", "..", "_x", "a/b", "é"]
    write_parts(ParquetOutputFormat(tmp_path, partition_by=name), [(key, 1) for key in keys], [])
    expected = [{"key": key, "value": 1, name: key} for key in keys]
    for rows in (
        values(ParquetInputFormat(tmp_path)),
        pyarrow.parquet.read_table(tmp_path).to_pylist(),
    ):
        assert sorted(rows, key=lambda row: row["key"]) == expected


def test_a_column_that_disagrees_with_its_folder_is_refused(tmp_path):
    with pytest.raises(OutputError, match="'year' is 2025 would go to the folder for 2026"):
        write_parts(ParquetOutputFormat(tmp_path, partition_by="year"), [(2026, {"year": 2025})])


def test_parquet_refuses_a_codec_that_it_lacks():
    with pytest.raises(UsageError, match="cannot be 'bz2'"):
        ParquetOutputFormat("out", compression="bz2")


@pytest.mark.parametrize(
    ("kind", "fitting", "changed"),
    [
        (pyarrow.int64(), 2.0, decimal.Decimal("1.5")),
        (pyarrow.int64(), 2, numpy.float32(1.5)),
        (pyarrow.list_(pyarrow.int64()), [1, None], [1.5]),
        (pyarrow.list_(pyarrow.string()), ["abc"], "abc"),
        (pyarrow.map_(pyarrow.string(), pyarrow.int64()), [("a", 1)], {"a": 1.5}),
        (pyarrow.struct({"a": pyarrow.int64()}), {"a": 1}, {"a": 1, "b": 2}),
        (pyarrow.struct({"a": pyarrow.int64()}), {"a": 1}, {"a": 1.5}),
        (pyarrow.date32(), datetime.date(2026, 1, 1), datetime.datetime(2026, 1, 1, 12)),
        (pyarrow.date32(), datetime.date(2026, 1, 1), pandas.Timestamp("2026-01-01 12:00")),
        (pyarrow.list_(pyarrow.int64(), 1), [1], numpy.array([1.5])),
    ],
    ids=str,
)
def test_a_given_type_drops_no_part_of_a_value(tmp_path, kind, fitting, changed):
    output = ParquetOutputFormat(tmp_path, schema=pyarrow.schema({"v": kind}), overwrite=True)
    # Older releases of Arrow cannot read a null list of a fixed size from Parquet.
    rows = [{"v": fitting}, {"v": fitting if pyarrow.types.is_fixed_size_list(kind) else None}]
    write_parts(output, [(None, row) for row in rows])
    with pytest.raises(OutputError, match="'v' cannot hold its values"):
        write_parts(output, [(None, {"v": changed})])
    assert values(ParquetInputFormat(tmp_path)) == rows


def test_a_changed_byte_in_our_parquet_is_noticed(tmp_path):
    [part] = map(Path, write_parts(ParquetOutputFormat(tmp_path), [(None, "only once")]))
    part.write_bytes(part.read_bytes().replace(b"only once", b"only ONCE"))
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        values(ParquetInputFormat(part))


@pytest.mark.parametrize(
    ("value", "spelt"),
    [
        (numpy.datetime64("2026-01-02T03:04:05", "ns"), "2026-01-02T03:04:05"),
        (numpy.datetime64("2026-01-02T03:04:05.000000006"), "2026-01-02T03:04:05.000000006"),
        (numpy.array([["2026-01-02", "NaT"]], "M8[ns]"), [["2026-01-02T00:00:00", None]]),
        (numpy.timedelta64(10**9, "ns"), "PT1S"),
        (pandas.Timestamp("2026-01-02 03:04:05Z"), "2026-01-02T03:04:05Z"),
        (pandas.Timestamp("2026-01-02 03:04:05.000000006Z"), "2026-01-02T03:04:05.000000006Z"),
        ([pandas.NaT, pandas.NA, pyarrow.scalar(1)], [None, None, 1]),
    ],
)
def test_json_spells_other_libraries_times_as_iso_text(tmp_path, value, spelt):
    assert json.loads(text_of(JsonLinesOutputFormat(tmp_path), (1, value)))["value"] == spelt


@pytest.mark.parametrize("output", [CsvOutputFormat, TextOutputFormat])
@pytest.mark.parametrize("holding", [lambda v: v, lambda v: [v], lambda v: [{"at": (v,)}]])
@pytest.mark.parametrize("length", [3, 100, 1536])
def test_an_array_as_text_has_all_its_items_and_digits(tmp_path, output, holding, length):
    array = 1 + numpy.arange(length) / 7
    line = text_of(output(tmp_path), ("k", holding(array))).splitlines()[-1]
    assert list(map(float, re.findall(r"\d+\.\d*", line))) == array.tolist()


def test_a_series_that_text_would_cut_short_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"a Series has \.\.\. in place"):
        write_parts(CsvOutputFormat(tmp_path), [("k", pandas.Series(range(1536)))])


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("codec", [None, "gzip"])
def test_csv_parts_take_the_columns_of_the_first_row(tmp_path, header, codec):
    long = '"a,\r\n' * 40_000
    rows = [{"a": "1", "b": "2"}, {"b": long, "a": "=3"}, {"b": -4}, {"a": None}]
    output = CsvOutputFormat(tmp_path, header=header, compression=codec, escape_formulas=True)
    pairs = [(None, row) for row in rows]
    write_parts(output, [], pairs[:1], pairs[1:2], pairs[2:])
    found = values(CsvInputFormat(tmp_path, delimiter=",", header=header))
    cells = [list(row.values()) if header else row for row in found]
    assert cells == [["1", "2"], ["'=3", long], ["", "-4"], ["", ""]]


def test_a_later_part_may_add_a_csv_column_only_under_a_header_or_in_another_folder(tmp_path):
    parts = [("x", {"a": 1})], [("y", {"b": 2})]
    with pytest.raises(OutputError, match=r"(?s)a column, 'b', .*columns="):
        write_parts(CsvOutputFormat(tmp_path / "bare", header=False), *parts)
    with pytest.raises(OutputError, match="a column, 'b', "):
        write_parts(CsvOutputFormat(tmp_path / "late"), parts[0], [*parts[0], *parts[1]])
    write_parts(CsvOutputFormat(tmp_path / "named"), *parts)
    assert values(CsvInputFormat(tmp_path / "named"))[1] == {"key": "y", "b": "2"}
    files = write_parts(CsvOutputFormat(tmp_path / "apart", header=False, partition_by="k"), *parts)
    assert [Path(file).read_text() for file in files] == ["x,1\n", "y,2\n"]
