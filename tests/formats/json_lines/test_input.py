import gzip
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tables import bad_offsets, batch_rows, batches, read, saved, tolerant, values

from mr_dask import Job, batch_mapper
from mr_dask.core.errors import InputError
from mr_dask.formats import JsonLinesInputFormat
from mr_dask.testing import check_input_format

pytestmark = pytest.mark.compatibility


def json_values(integers):
    dates = st.sampled_from(["2026-01-02", "2026-01-02T03:04:05"])
    leaves = st.none() | st.booleans() | integers | st.floats(allow_nan=False) | st.text() | dates
    names = st.sampled_from("abc")
    return st.recursive(
        leaves, lambda inner: st.lists(inner) | st.dictionaries(names, inner), max_leaves=5
    )


def without_nulls(value):
    """A batch has a null where a record has no such field."""
    if isinstance(value, dict):
        return {name: without_nulls(field) for name, field in value.items() if field is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return (value, "bool") if isinstance(value, bool) else value


@given(st.lists(json_values(st.integers()), max_size=5), st.booleans(), st.integers(1, 60))
def test_values_are_those_of_pythons_json(tmp_path, expected, escaped, size):
    text = "".join(json.dumps(value, ensure_ascii=escaped) + "\n" for value in expected)
    found = values(JsonLinesInputFormat(saved(tmp_path, text), block_size=size))
    assert repr(found) == repr(expected)


rows = st.dictionaries(st.sampled_from("xy"), json_values(st.integers(-(2**53), 2**53)))


@given(st.lists(rows, max_size=5), st.integers(20, 400))
def test_batches_hold_the_records_or_report_them(tmp_path, records, size):
    path = saved(tmp_path, "".join(json.dumps(record) + "\n" for record in records))
    format, context = JsonLinesInputFormat(path, block_size=size), tolerant()
    found = batch_rows(format, context)
    kept = [record for offset, record in read(format) if offset not in bad_offsets(context)]
    assert without_nulls(found) == without_nulls(kept)


def test_a_file_as_windows_saves_it_reads_as_the_clean_one(tmp_path):
    format = JsonLinesInputFormat(saved(tmp_path, '\ufeff{"a":"é"}\r\n\r\n \r\n{"a":"b"} '))
    assert read(format) == [(0, {"a": "é"}), (20, {"a": "b"})]
    assert batch_rows(format) == values(format)
    check_input_format(format)


def test_a_gzip_file_splits(tmp_path):
    data = gzip.compress(b"".join(b'{"n":%d}\n' % n for n in range(500)))
    check_input_format(JsonLinesInputFormat(saved(tmp_path, data, "in.gz")), [500])


def test_what_python_writes_beyond_the_standard_is_read(tmp_path):
    path = saved(tmp_path, json.dumps([2**200 + 1, -math.inf, "\ud800"]))
    assert values(JsonLinesInputFormat(path)) == [[2**200 + 1, -math.inf, "\ud800"]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('{"a":1}\n{"a":}\n', "in, byte 8: .* is not valid JSON"),
        ('{"a":1}\n{"a":"cu', "in, byte 8: .*Unterminated string"),
        ('{"a":1} {"a":2}\n', "in, byte 0: .*Extra data"),
        ('{"a":{}\n,"b":1}\n{"a":{}}{"b":1}\n', "in, byte 0: "),
        (json.dumps([{"a": 1}], indent=2), "pretty-printed"),
        (json.dumps({"a": 1}, indent=2), "pretty-printed"),
        ('{"a":1}\n'.encode("utf-16"), "UTF-16"),
        ('{"a":"é"}\n'.encode("cp1252"), "0xe9, at byte 6 .* not valid UTF-8"),
        pytest.param(
            '{"a":' + "[" * 200_000 + "]" * 200_000 + "}", "recursion|overflow", id="deep"
        ),
    ],
)
def test_a_malformed_line_gets_its_place_and_cause(tmp_path, data, message):
    for reader in (values, batch_rows):
        with pytest.raises(InputError, match=message):
            reader(JsonLinesInputFormat(saved(tmp_path, data)))


def test_malformed_lines_are_skipped_and_placed_under_an_allowance(tmp_path):
    format = JsonLinesInputFormat(saved(tmp_path, '{"a":1}\n{oops}\n{"a":2}\n'))
    for reader in (values, batch_rows):
        context = tolerant()
        assert reader(format, context) == [{"a": 1}, {"a": 2}]
        assert bad_offsets(context) == [8]


def test_regular_lines_become_one_batch_with_no_python_parser(tmp_path, monkeypatch):
    monkeypatch.delattr("msgspec.json.Decoder")
    record = {"day": "2026-01-02", "n": 2**62 + 1, "in": {"at": ["2026-01-02 03:04:05"], "x": 0.1}}
    [batch] = batches(JsonLinesInputFormat(saved(tmp_path, f"{json.dumps(record)}\n\n" * 3)))
    assert batch.to_pylist() == [record] * 3


@pytest.mark.parametrize("column", [[2**53 + 1, 0.5], [1, "a", True, 2.5], [[1], {"b": 1}]])
def test_values_that_cannot_share_a_column_come_unchanged_in_separate_batches(tmp_path, column):
    records = [{"a": value} for value in column]
    path = saved(tmp_path, "\n".join(map(json.dumps, records)))
    assert repr(batch_rows(JsonLinesInputFormat(path))) == repr(records)


def test_a_batch_refuses_an_integer_rather_than_round_it(tmp_path):
    path = saved(tmp_path, f'{{"a":1}}\n{{"a":{2**70 + 1}}}\n')
    with pytest.raises(InputError, match=r"(?s)in, byte 8: .*'a'.*per-record mapper"):
        batches(JsonLinesInputFormat(path))


def test_values_that_are_not_objects_fill_the_column_value(tmp_path):
    assert batch_rows(JsonLinesInputFormat(saved(tmp_path, "1\n2\n"))) == [
        {"value": 1},
        {"value": 2},
    ]


def test_objects_keyed_by_ids_come_in_narrow_batches(tmp_path):
    path = saved(tmp_path, "".join(f'{{"seen":{{"user{n}":1}}}}\n' for n in range(2000)))
    found = batches(JsonLinesInputFormat(path))
    assert sum(map(len, found)) == 2000
    assert max(batch.nbytes for batch in found) < 1 << 20


@pytest.mark.parametrize("beside", [1, "2026-01-02", 0.5, [2**53 + 1]])
@pytest.mark.parametrize("nested", [False, True])
def test_a_name_with_a_nul_is_one_field_of_a_batch(tmp_path, beside, nested):
    record = {"a\0b": 1, "a\0c": beside, "z": beside}
    record = {"in": [record]} if nested else record
    assert batch_rows(JsonLinesInputFormat(saved(tmp_path, json.dumps(record)))) == [record]


def test_wide_lines_come_many_to_a_batch_with_their_own_offsets(tmp_path):
    lines = [json.dumps({f"field_{n}": row for n in range(2000)}) + "\n" for row in range(60)]
    format = JsonLinesInputFormat(saved(tmp_path, "".join(lines)))
    assert len(batches(format)) == 2

    @batch_mapper
    def refusing_row_50(batch):
        assert 50 not in batch["field_0"].to_pylist()
        yield batch["field_0"], 1

    result = Job(format, refusing_row_50, max_bad_records=1).run("synchronous")
    assert [key for key, _ in result.records] == [row for row in range(60) if row != 50]
    assert [record.offset for record in result.bad_records] == [len("".join(lines[:50]))]
