import csv
import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tables import bad_offsets, batch_rows, read, saved, tolerant, values

from mr_dask.formats import CsvInputFormat

CELLS = [
    *("", "7", "-1.5", "61,5", "2026-03-01", "Ann", "Zoë", "Doe, Ann", " lead", "a;b", "Drama|War"),
    *('5" nail', '"Hi" she said', "two\nlines", "x\r\n1,2", "C:\\temp\\", '{"a": "b\\"c"}', "it's"),
]


def ordinary_file(chance, **dialect):
    """Its text as the csv module writes it, and its rows."""
    names = chance.sample(["name", "city", "price in €", "Note", "n°"], chance.randint(1, 4))
    rows = [
        {"id": str(number)} | {name: chance.choice(CELLS) for name in names}
        for number in range(chance.randint(1, 12))
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["id", *names], delimiter=chance.choice(",;\t|"), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return chance.choice(["", "\ufeff"]) + text.getvalue(), rows


@pytest.mark.parametrize(
    ("dialect", "options"),
    [
        ({}, {}),
        ({"quoting": csv.QUOTE_ALL, "lineterminator": "\n"}, {}),
        ({}, {"escape": '"'}),
        ({"quotechar": "'"}, {"quote": "'"}),
        ({"escapechar": "\\", "doublequote": False}, {"escape": "\\"}),
        ({"escapechar": "\\", "quoting": csv.QUOTE_NONE}, {"escape": "\\", "quote": None}),
        ({"quoting": csv.QUOTE_ALL}, {"strip_spaces": True}),
    ],
)
def test_what_the_csv_module_writes_reads_back(tmp_path, caplog, dialect, options):
    chance = random.Random(0)
    for _ in range(40):
        text, rows = ordinary_file(chance, **dialect)
        size = chance.choice([23, 101, 1 << 20])
        format = CsvInputFormat(saved(tmp_path, text), block_size=size, **options)
        assert values(format) == batch_rows(format) == rows, text
    assert not caplog.messages


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            '1\t"Open only\n2\tplain\n3\tsays "yes" ok\n',
            {"quote": None},
            [["1", '"Open only'], ["2", "plain"], ["3", 'says "yes" ok']],
        ),
        (
            '"say \\"hi\\" now",a\\,b\\\nc\n"\\\\",C:\\temp\n',
            {"escape": "\\"},
            [['say "hi" now', "a,b\nc"], ["\\", "C:\\temp"]],
        ),
        (
            '1 ,  " Doe,\nAnn "  \n , \n 2 , a b \n',
            {"strip_spaces": True},
            [["1", " Doe,\nAnn "], ["2", "a b"]],
        ),
        (
            '1   "a b"\n 22 c\n',
            {"strip_spaces": True, "delimiter": " "},
            [["1", "a b"], ["22", "c"]],
        ),
        ("|a;b|;1\n", {"quote": "|"}, [["a;b", "1"]]),
    ],
)
def test_each_option_gives_the_rows_at_every_split_size(tmp_path, text, options, expected):
    path = saved(tmp_path, text)
    for size in range(1, len(text) + 2):
        format = CsvInputFormat(path, header=False, block_size=size, **options)
        assert values(format, read_buffer_size=1) == expected
        assert [list(row.values()) for row in batch_rows(format)] == expected


options = st.fixed_dictionaries(
    {
        "quote": st.sampled_from(['"', '"', None]),
        "escape": st.sampled_from(["\\", None]),
        "strip_spaces": st.booleans(),
    }
)


@settings(max_examples=200)
@given(st.text('a,,"" \\\r\n', max_size=24), options, st.integers(1, 12), st.integers(1, 12))
def test_noise_reads_the_same_at_any_split_size(tmp_path, noise, options, size, buffer):
    path = saved(tmp_path, f"x,y\n{noise}")
    whole, cut, batched = tolerant(), tolerant(), tolerant()
    expected = read(CsvInputFormat(path, **options), whole)
    format = CsvInputFormat(path, block_size=size, **options)
    assert read(format, cut, read_buffer_size=buffer) == expected
    assert batch_rows(format, batched) == [row for _, row in expected]
    assert bad_offsets(whole) == bad_offsets(cut) == bad_offsets(batched)
