import bz2
import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tables import bad_offsets, batch_rows, read, saved, tolerant, values

from mr_dask import Job
from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import InputError, UsageError
from mr_dask.formats import (
    CombineFileInputFormat,
    CsvInputFormat,
    CsvOutputFormat,
    IterableInputFormat,
)
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import read_split
from mr_dask.testing import check_input_format, read_splits

pytestmark = pytest.mark.compatibility

CLEAN = [{"id": "1", "name": "Zoë"}, {"id": "2", "name": "a,b"}]


def quoted_newlines(count):
    return "id,t\n" + "".join(f'{n},"x\n{n},y\n"\n' for n in range(count))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            'id,t\n1,"x\n2,y\n"\n3,z\n',
            {},
            [(5, {"id": "1", "t": "x\n2,y\n"}), (16, {"id": "3", "t": "z"})],
        ),
        (
            'id,t\n1,5" nail\n2,z\n',
            {},
            [(5, {"id": "1", "t": '5" nail'}), (15, {"id": "2", "t": "z"})],
        ),
        ('\ufeff"a\r\n";b\r\n;\r\n\r\n1;2', {}, [(17, {"a\r\n": "1", "b": "2"})]),
        (
            '"title\na,b\n1,2\n',
            {"skip_rows": 1, "header": False},
            [(7, ["a", "b"]), (11, ["1", "2"])],
        ),
        ("a\n\nb", {"header": False}, [(0, ["a"]), (3, ["b"])]),
    ],
)
def test_every_split_size_and_buffer_size_gives_the_same_rows(tmp_path, text, options, expected):
    path = saved(tmp_path, text)
    for size in range(1, len(text) + 3):
        for buffer in (1, 2, 3, 1 << 20):
            format = CsvInputFormat(path, block_size=size, **options)
            assert read(format, read_buffer_size=buffer) == expected


cells = st.one_of(
    st.text('ab é"', max_size=4).filter(lambda cell: not cell.startswith('"')),
    st.builds(
        lambda inside, after: '"' + inside.replace('"', '""') + '"' + after,
        st.text('a",\r\n', max_size=5),
        st.sampled_from(["", "", " "]),
    ),
)
lines = st.tuples(cells, cells, st.sampled_from(["\n", "\r\n", "\r", "\n\n"]))


@given(st.lists(lines, max_size=6), st.booleans(), st.integers(1, 40), st.integers(1, 40))
def test_rows_are_those_of_pythons_csv(tmp_path, rows, ends_early, size, buffer):
    text = "x,y\n" + "".join(f"{a},{b}{end}" for a, b, end in rows if a or b)
    text = text.rstrip("\r\n") if ends_early else text
    expected = list(csv.DictReader(io.StringIO(text, newline="")))
    format = CsvInputFormat(saved(tmp_path, text), block_size=size)
    assert values(format, read_buffer_size=buffer) == expected
    assert batch_rows(format, read_buffer_size=buffer) == expected


@settings(max_examples=200)
@given(st.text('a,"\r\n', max_size=24), st.integers(1, 12), st.integers(1, 12))
def test_noise_gives_the_same_rows_and_bad_records_at_any_split_size(tmp_path, noise, size, buffer):
    path = saved(tmp_path, f"x,y\n{noise}")
    whole, cut, batched = tolerant(), tolerant(), tolerant()
    expected = read(CsvInputFormat(path), whole)
    format = CsvInputFormat(path, block_size=size)
    assert read(format, cut, read_buffer_size=buffer) == expected
    assert batch_rows(format, batched) == [row for _, row in expected]
    assert bad_offsets(whole) == bad_offsets(cut) == bad_offsets(batched)


def test_a_quoted_cell_may_span_many_splits_with_no_quote_in_them(tmp_path):
    cell = "9,looks like a row\n" * 30_000
    format = CsvInputFormat(saved(tmp_path, f'id,t\n1,"{cell}"\n2,z\n'), block_size=150_000)
    assert values(format) == [{"id": "1", "t": cell}, {"id": "2", "t": "z"}]


def test_planning_scans_in_tasks_and_reads_little_of_a_quoted_file(tmp_path):
    path = saved(tmp_path, "id,t\n" + '1,"two\nlines"\n' * 220_000)
    client, tasks = Attempt(), Attempt()

    def run(function, items):
        with tasks.as_current():
            return [function(item) for item in items]

    with client.as_current():
        splits = CsvInputFormat(path, block_size="1MiB").get_splits(PlanContext(2, _runner=run))
    assert len(splits) == 3
    assert client.counters["BYTES_READ"] == 0
    assert 0 < tasks.counters["BYTES_READ"] < path.stat().st_size / 10


def test_an_estimate_reads_nothing_and_its_splits_are_still_exact(tmp_path):
    format = CsvInputFormat(saved(tmp_path, quoted_newlines(9)), block_size=10)
    with Attempt().as_current() as attempt:
        splits = format.get_splits(PlanContext(estimate=True))
    assert attempt.counters["BYTES_READ"] == 0
    assert all(split.estimated for split in splits)
    assert [read_split(format, split) for split in splits] == read_splits(format)


@pytest.mark.parametrize("block_size", [50, 1000])
def test_narrowed_splits_hold_true_rows(tmp_path, block_size):
    format = CsvInputFormat(saved(tmp_path, quoted_newlines(20)), block_size=block_size)
    narrowed = [
        format._narrow(split, start, 7)
        for split in format.get_splits(PlanContext())
        for start in range(0, split.length, 7)
    ]
    assert [pair for split in narrowed for pair in read_split(format, split)] == read(format)


@pytest.mark.parametrize(("name", "compress"), [("in.gz", gzip.compress), ("in.bz2", bz2.compress)])
def test_a_compressed_file_splits(tmp_path, name, compress):
    format = CsvInputFormat(saved(tmp_path, compress(quoted_newlines(300).encode()), name))
    assert [row["id"] for row in values(format)] == [str(n) for n in range(300)]
    check_input_format(format, [97, 1000])


@pytest.mark.parametrize("block_size", [3, 100])
def test_each_file_has_its_own_header_and_delimiter(tmp_path, block_size):
    for name, text in enumerate(["name\nname\nbo\n"] * 2 + ["", "a,b", 'x;y\n"1\n";2\n']):
        saved(tmp_path, text, str(name))
    format = CsvInputFormat(tmp_path, block_size=block_size)
    expected = [{"name": "name"}, {"name": "bo"}] * 2 + [{"x": "1\n", "y": "2"}]
    assert values(format) == expected
    assert values(CombineFileInputFormat(format)) == expected
    assert batch_rows(CombineFileInputFormat(format)) == expected


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("\ufeffid;name\r\n;\r\n1;Zoë\r\n\r\n2;a,b\r\n;\r\n", {}),
        ("\n\nid\tname\n1\tZoë\n  \n2\ta,b", {}),
        ("id|name\r1|Zoë\r2|a,b\r", {}),
        ('\ufeff"id","name"\n"1","Zoë"\n"2","a,b"\n', {}),
        ("\ufeffsep=:\r\nid:name\r\n1:Zoë\r\n2:a,b\r\n", {}),
        ("sep=;\nid;name\n1;Zoë\n2;a,b\n", {"skip_rows": 1}),
        ("Staff, 2026\r\n\r\nid;name\r\n1;Zoë\r\n2;a,b\r\n", {"skip_rows": 2}),
        ("id;name\n1;Zoë\n2;a,b\n".encode("cp1252"), {"encoding": "cp1252"}),
        ("id\tname\r\n1\tZoë\r\n2\ta,b\r\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("\ufeffid;name\n1;Zoë\n2;a,b\n", {"encoding": "utf-8-sig"}),
    ],
)
def test_files_as_spreadsheets_save_them_read_as_the_clean_one(tmp_path, data, options):
    for size in (5, 1000):
        format = CsvInputFormat(saved(tmp_path, data), block_size=size, **options)
        assert values(format) == batch_rows(format) == CLEAN


def test_a_delimiters_byte_inside_a_character_is_not_one(tmp_path):
    path = saved(tmp_path, "a|b\nポ|2\n".encode("shift_jis"))
    assert values(CsvInputFormat(path, encoding="shift_jis")) == [{"a": "ポ", "b": "2"}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a,b\n1,2\n1,2,3\n", r"(?s)in, byte 8: .* is 3 wide.*skip_rows"),
        ("Staff\nid;name\n1;Zoë\n", r"(?s)in, byte 6: .*skip_rows"),
        ("Staff,,\n,,\nid,name,age\n1,Zoë,3\n", r"(?s)in, byte 0: .*Staff.*skip_rows"),
        ("a;b,c\n1;2,3\n", r"(?s)in: the delimiter is ambiguous.*--delimiter"),
        ('a,b\n1,2\n3,"cut', "in, byte 8: the file ends inside a quoted cell"),
        ('a,"b\n1,2\n', "in, byte 0: the file ends inside a quoted cell"),
        ("a,b\n1,Zoë\n".encode("cp1252"), r"(?s)in, byte 8: 0xeb .*cp1252"),
        ("ë,b\n1,2\n".encode("cp1252"), r"(?s)in, byte 0: 0xeb .*cp1252"),
        ("a\tb\n1\t2\n".encode("utf-16"), "looks like UTF-16"),
        ("a\tb\n1\t2\n".encode("utf-16-be"), "looks like UTF-16"),
        (b"PK\x03\x04\x14\x00", "workbook"),
        ("Details\t\tValues\nname\tcity\tage\nAnn\tOslo\t30\n", r"(?s)byte 0: .*skip_rows"),
        ("Staff,2026,\nname,city,age\nAnn,Oslo,30\n", r"(?s)byte 0: .*skip_rows"),
        ("Staff,,\nname,city,\nAnn,Oslo,\n", r"(?s)byte 0: .*skip_rows"),
        ("name;weight, kg\nAnn;61,5\nBo;70,1;late\n", "ambiguous, since ',' and ';'"),
        ("last, first\tn\nDoe, Ann\t1\nLi, Bo\t2\tlate\n", "ambiguous"),
        ('n\tt\n1\t"Open only\n2\tplain\n3\tsays "yes" ok\n', r"(?s)byte 4: .*quote=None"),
        ('n\tt\n1\t"Open only\n2\tplain\n', r"(?s)byte 4: .*quote=None"),
        ('n\tt\n1\t"Hello" she said\n', r"(?s)byte 4: .*quote=None"),
        ('"n" 1,t\n1,2\n', r"(?s)byte 0: .*quote=None"),
        ('n,t\n1,"say \\"hi\\" now"\n', r"(?s)byte 4: .*escape="),
        ('n,t\n1,"5\\""\n', r"(?s)byte 4: .*escape="),
        ("n,t\n1,a\\,b\n", r"(?s)byte 4: .*escape="),
        ('n, t\n1, "Doe, Ann"\n', r"(?s)byte 5: .*strip_spaces"),
        ("a,b,\n1,2,3,4\n", "byte 5: .* is 4 wide"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_place_and_cause(tmp_path, data, message):
    for size in (3, 1000):
        for reader in (values, batch_rows):
            with pytest.raises(InputError, match=message):
                reader(CsvInputFormat(saved(tmp_path, data), block_size=size))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,a,a_2,a\n1,2,3,4\n", [{"a": "1", "a_3": "2", "a_2": "3", "a_4": "4"}]),
        ("a,b,\n1,2,\n3,4\n", [{"a": "1", "b": "2"}, {"a": "3", "b": "4"}]),
        ("a;b;;\r\n1;;;\r\n", [{"a": "1", "b": ""}]),
        ("a,b,,\n1,2,,\n3,4,5,\n", [{"a": "1", "b": "2", "": ""}, {"a": "3", "b": "4", "": "5"}]),
        ("a,,c\n1,2,3\n", [{"a": "1", "": "2", "c": "3"}]),
        ("n,a;b\n1,x;y;z\n2,x;y\n", [{"n": "1", "a;b": "x;y;z"}, {"n": "2", "a;b": "x;y"}]),
        (",a\n0,x\n", [{"": "0", "a": "x"}]),
        (
            "price, net;n\n1,5;2\n3;4\n",
            [{"price, net": "1,5", "n": "2"}, {"price, net": "3", "n": "4"}],
        ),
        ('"a","b;c"\n"1","2;3"\n', [{"a": "1", "b;c": "2;3"}]),
        ("tags\na;b\nc\nd\n", [{"tags": "a;b"}, {"tags": "c"}, {"tags": "d"}]),
    ],
)
def test_awkward_headers_lose_nothing(tmp_path, text, expected):
    format = CsvInputFormat(saved(tmp_path, text))
    assert values(format) == batch_rows(format) == expected


def test_data_far_down_an_unnamed_column_stays(tmp_path):
    filler = {"a": "1", "b": "x" * 1000}
    path = saved(tmp_path, "a,b,\n" + f"1,{filler['b']},\n" * 70 + "2,y,late\n3,z,\n")
    expected = [filler] * 70 + [{"a": "2", "b": "y", "": "late"}, {"a": "3", "b": "z"}]
    for size in (9_000, 1 << 20):
        format = CsvInputFormat(path, block_size=size)
        assert values(format) == batch_rows(format) == expected


@pytest.mark.parametrize(
    ("text", "last_row", "remedy"),
    [
        ('id, name\n1, "Anna"\n', {"id": "1", " name": ' "Anna"'}, "strip_spaces"),
        ('id,name\n1, "Anna"\n', {"id": "1", "name": ' "Anna"'}, "strip_spaces"),
        ("id |n\n1  |2\n", {"id ": "1  ", "n": "2"}, "strip_spaces"),
        ("A,,B\nx,y,z\np,q,r\n", {"A": "p", "": "q", "B": "r"}, "skip_rows"),
        ("Staff,May\nname,age\nBo,3\n", {"Staff": "Bo", "May": "3"}, "skip_rows"),
        ("id,name\n1, Anna\n", {"id": "1", "name": " Anna"}, None),
        ("name,age\nAnn,n/a\nBo,3\n", {"name": "Bo", "age": "3"}, None),
        (",n\nx,1\n", {"": "x", "n": "1"}, None),
    ],
)
@pytest.mark.parametrize("size", [3, 1000])
def test_doubtful_files_are_read_with_one_warning(tmp_path, caplog, text, last_row, remedy, size):
    paths = [saved(tmp_path, text, name) for name in "ab"]
    assert values(CsvInputFormat(paths, block_size=size))[-1] == last_row
    assert len(caplog.messages) == bool(remedy)
    assert all(str(paths[0]) in warning and remedy in warning for warning in caplog.messages)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("cell", ["Drama|War", "a;b", "a\tb", "a,b"])
def test_our_own_single_column_reads_back(tmp_path, header, cell):
    pairs = IterableInputFormat([(None, {"genres": cell})] * 3)
    Job(pairs, output=CsvOutputFormat(tmp_path / "out", header=header)).run("synchronous")
    row = {"genres": cell} if header else [cell]
    assert values(CsvInputFormat(tmp_path / "out", header=header)) == [row] * 3


def test_a_part_has_no_title_so_its_single_name_means_a_single_column(tmp_path):
    path = saved(tmp_path, "genres\nDrama|War\nCrime|War\n", "part-r-00000.csv")
    assert values(CsvInputFormat(path)) == [{"genres": "Drama|War"}, {"genres": "Crime|War"}]


def test_a_header_may_be_longer_than_the_sample(tmp_path):
    names = [f"column{n}" for n in range(12_000)]
    path = saved(tmp_path, (";".join(names) + "\n") * 2)
    assert values(CsvInputFormat(path, block_size=50_000)) == [dict(zip(names, names, strict=True))]


def test_bad_rows_are_skipped_and_placed_under_an_allowance(tmp_path):
    format = CsvInputFormat(saved(tmp_path, b'a,b\n1\n2,\xff\n3,4\n5,"'), block_size=4)
    for reader in (values, batch_rows):
        context = tolerant()
        assert reader(format, context) == [{"a": "3", "b": "4"}]
        assert bad_offsets(context) == [4, 6, 14]


def test_undecodable_bytes_can_be_replaced(tmp_path):
    format = CsvInputFormat(saved(tmp_path, b"a,b\n1,\xff\n"), errors="replace")
    assert values(format) == batch_rows(format) == [{"a": "1", "b": "\ufffd"}]


@pytest.mark.parametrize("rest", ['"\n', "\n1,2\n" * 50_000], ids=["closed", "open"])
def test_a_row_past_the_record_limit_is_refused(tmp_path, rest):
    format = CsvInputFormat(saved(tmp_path, 'a,b\n1,"' + "x" * 200 + rest))
    for reader in (values, batch_rows):
        with pytest.raises(InputError, match="byte 4: a row is longer than 100 B"):
            reader(format, max_record_size=100)


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "::"},
        {"delimiter": '"'},
        {"skip_rows": -1},
        {"header": 0},
        {"encoding": "x"},
        {"quote": ""},
        {"quote": ";", "delimiter": ";"},
        {"escape": "é"},
        {"escape": "\n"},
        {"strip_spaces": "yes"},
    ],
)
def test_a_wrong_option_is_refused_by_name(options):
    with pytest.raises(UsageError, match=f"{next(iter(options))} cannot be"):
        CsvInputFormat("in", **options)
