import gzip

import pytest
from support.reading import attempt_with, read_all, written

from mr_dask import InputError
from mr_dask.formats import WholeFileInputFormat


def test_each_file_is_one_record_of_its_plain_bytes(tmp_path):
    plain = written(tmp_path / "a", b"1\n2\n")
    packed = written(tmp_path / "b.gz", gzip.compress(b"x" * 1000))
    empty = written(tmp_path / "c", b"")
    assert read_all(WholeFileInputFormat(tmp_path, block_size=1)) == [
        (str(plain), b"1\n2\n"),
        (str(packed), b"x" * 1000),
        (str(empty), b""),
    ]


@pytest.mark.parametrize(("name", "pack"), [("big", bytes), ("big.gz", gzip.compress)])
def test_a_file_over_the_record_limit_is_refused(tmp_path, name, pack):
    whole = WholeFileInputFormat(written(tmp_path / name, pack(b"x" * 101)))
    with attempt_with(max_record_size=101):
        assert len(read_all(whole)) == 1
    with attempt_with(max_record_size=100), pytest.raises(InputError, match=f"{name}: .*100 B"):
        read_all(whole)
