import json
import os

import pytest
from support.outputs import claimed, on, write_parts

from mr_dask.core.errors import InputError

PARTS = [[("a", 1)], [("b", 2)]]


@pytest.mark.parametrize("name", ["out", "out/part-*"])
def test_readers_skip_what_the_manifest_does_not_list_and_say_so(place, caplog, name):
    write_parts(place.output(), *PARTS)
    place.put("out/part-r-00009", b"stray\n")
    assert place.lines(name) == ["a\t1", "b\t2"]
    assert "part-r-00009" in caplog.text


@on("local")
def test_a_missing_part_is_an_error(place):
    write_parts(place.output(), *PARTS)
    os.remove(f"{place.url}/out/part-r-00001")
    with pytest.raises(InputError, match="part-r-00001 is missing"):
        place.lines()


@on("local")
def test_a_part_missing_from_a_subfolder_is_an_error(place):
    write_parts(place.output(partition_by="k"), *PARTS)
    os.remove(f"{place.url}/out/k=b/part-r-00001")
    with pytest.raises(InputError, match=r"k=b.*part-r-00001 is missing"):
        place.lines()


@on("s3")
def test_a_first_run_that_is_still_writing_is_not_an_empty_input(place):
    with claimed(place.output()), pytest.raises(InputError, match="incomplete commit"):
        place.lines()


@on("local")
@pytest.mark.parametrize("success", [b"", b"\xff", b"[]", b'{"committer": "magic"}'])
def test_a_folder_with_another_tools_success_file_is_read_as_listed(place, success):
    place.put("out/_SUCCESS", success)
    place.put("out/part-00000", b"theirs\n")
    assert place.lines() == ["theirs"]


@on("local")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "Upgrade mr_dask"),
        ({"files": None}, "damaged"),
        ({"files": [{"path": 3, "size": 0}]}, "damaged"),
        ({"files": [{"path": "../secret", "size": 0}]}, "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_followed_is_an_error(place, changes, message):
    write_parts(place.output(), *PARTS)
    manifest = json.loads(place.get("out/_SUCCESS")) | changes
    place.put("out/_SUCCESS", json.dumps(manifest).encode())
    with pytest.raises(InputError, match=message):
        place.lines()


@on("local")
def test_our_manifest_cut_short_is_not_taken_for_another_tools(place):
    write_parts(place.output(), *PARTS)
    place.put("out/_SUCCESS", place.get("out/_SUCCESS")[:-20])
    with pytest.raises(InputError, match="damaged"):
        place.lines()


@pytest.mark.parametrize("partition_by", [None, "k"])
def test_a_part_that_was_cut_short_is_an_error(place, partition_by):
    _, part = write_parts(place.output(partition_by=partition_by), *PARTS)
    place.put("out/" + part.rpartition("/out/")[2], b"b")
    with pytest.raises(InputError, match="part-r-00001 has 1 bytes, and was written with 4"):
        place.lines()
