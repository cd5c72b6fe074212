import datetime
import random
from collections import namedtuple
from unittest import mock

import numpy
import pyarrow.dataset
import pytest
from support.outputs import on, write_parts

from mr_dask.core.errors import UsageError
from mr_dask.core.keys import Descending
from mr_dask.formats.text_output import TextOutputFormat
from mr_dask.protocol import routing
from mr_dask.protocol.routing import folder_for

AWKWARD = ["a/b", "..", "", "_x", "a%2Fb", "a b+c", "[1]*?", "é", "x=y", None, routing.NULL_FOLDER]


def test_awkward_keys_get_safe_distinct_folders_that_read_back(place):
    pairs = [(key, number) for number, key in enumerate(AWKWARD)]
    write_parts(place.output(partition_by="k"), pairs)

    folders = {path.split("/")[1] for path in place.tree()} - {"_SUCCESS"}
    assert len(folders) == len(AWKWARD)
    assert all(folder.startswith("k=") for folder in folders)
    expected = [str(n) if key is None else f"{key}\t{n}" for key, n in pairs]
    assert sorted(place.lines()) == sorted(expected)


@on("hdfs")
def test_hdfs_takes_names_with_characters_that_it_forbids_unescaped(place):
    write_parts(place.output(partition_by="k"), [("12:30/..", 1)])
    assert place.tree() == ["out/_SUCCESS", "out/k=12%3A30%2F../part-r-00000"]


def test_pyarrow_recovers_the_keys_from_the_folders(tmp_path):
    keys = [key for key in AWKWARD if key != routing.NULL_FOLDER]
    write_parts(TextOutputFormat(tmp_path / "out", partition_by="k"), [(k, 1) for k in keys])

    files = pyarrow.dataset.dataset(tmp_path / "out", format="csv", partitioning="hive")
    found = [
        pyarrow.dataset.get_partition_keys(file.partition_expression)["k"]
        for file in files.get_fragments()
    ]
    assert sorted(found, key=repr) == sorted(keys, key=repr)


@pytest.mark.parametrize(
    ("key", "partition_by", "folder"),
    [
        ((2026, "fr", "rest"), ("year", "country"), "year=2026/country=fr"),
        (datetime.date(2026, 3, 1), "day", "day=2026-03-01"),
        ((True, Descending(-1.5)), ("a", "b"), "a=true/b=-1.5"),
        (b"\xff/", "k", "k=%FF%2F"),
        ("\n\0\\", "k", "k=%0A%00%5C"),
        ("5€ l\u2019été\udc80", "k", "k=5€%20l\u2019été%ED%B2%80"),
        ((numpy.True_, numpy.datetime64("2026-03-01")), ("a", "b"), "a=true/b=2026-03-01"),
        (None, "k", "k=__HIVE_DEFAULT_PARTITION__"),
    ],
)
def test_folders_are_named_as_hive_names_them(key, partition_by, folder):
    assert folder_for(key, 1, partition_by) == folder


@on("local")
def test_many_keys_in_no_order_give_one_file_each_with_their_values_in_order(place):
    keys = random.Random(0).choices(range(200), k=3000)
    with mock.patch.object(routing, "_OVERFLOW_BLOCK_BYTES", 500):
        files = write_parts(place.output(partition_by="k"), [(k, n) for n, k in enumerate(keys)])

    assert len(files) == 200
    for key in range(200):
        expected = "".join(f"{key}\t{n}\n" for n, other in enumerate(keys) if other == key)
        assert place.get(f"out/k={key}/part-r-00000").decode() == expected


def test_overwriting_removes_the_folders_of_keys_that_are_gone(place):
    write_parts(place.output(partition_by="k"), [("a", 1), ("b", 1)], [("a", 2)])
    write_parts(place.output(partition_by="k", overwrite=True), [("c", 3)], [])
    assert place.tree() == ["out/_SUCCESS", "out/k=c/part-r-00000"]


@on("local")
@pytest.mark.parametrize(
    ("partition_by", "key", "message"),
    [
        ("k", ("a", "b"), "a list of names"),
        (["x", "y"], ("a",), "no field for each"),
        (["x", "y"], "ab", "no field for each"),
        ("k", "x" * 300, "over 255 bytes"),
    ],
)
def test_a_key_that_names_no_folder_is_refused(place, partition_by, key, message):
    with pytest.raises(UsageError, match=message):
        write_parts(place.output(partition_by=partition_by), [(key, 1)])
    assert place.tree() == []


@pytest.mark.parametrize("partition_by", ["", "_k", "a/b", "a=b", [], ["a", "a"], [1], True])
def test_a_column_name_that_readers_would_misread_is_refused(partition_by):
    with pytest.raises(UsageError, match="partition_by cannot be"):
        TextOutputFormat("out", partition_by=partition_by)


@pytest.mark.parametrize(
    ("key", "value", "partition_by", "folder"),
    [
        (None, {"lang": "en"}, "lang", "lang=en"),
        (None, namedtuple("Page", "lang year")("en", 7), ("year", "lang"), "year=7/lang=en"),
        (None, {"year": 7}, ("year", "lang"), f"year=7/lang={routing.NULL_FOLDER}"),
        (None, {"year": 7}, "lang", f"lang={routing.NULL_FOLDER}"),
        ("fr", {"lang": "en"}, "lang", "lang=fr"),
    ],
)
def test_without_a_key_the_values_fields_name_the_folders(key, value, partition_by, folder):
    assert folder_for(key, value, partition_by) == folder


def test_an_empty_key_warns_that_spark_will_refuse_the_table(tmp_path, caplog):
    write_parts(TextOutputFormat(tmp_path / "a", partition_by="k"), [("x=", 1)])
    assert not caplog.messages
    write_parts(TextOutputFormat(tmp_path / "b", partition_by="k"), [("", 1)], [("", 2)])
    [warning] = caplog.messages
    assert "the folder k=, and Spark refuses" in warning
