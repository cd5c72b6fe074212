import gzip

import pytest
from support.reading import read_all, written

from mr_dask import InputError
from mr_dask.examples.demo_format import DemoInputFormat, file_sizes
from mr_dask.examples.fasta import FastaInputFormat
from mr_dask.testing import check_input_format

FASTA = b">one a>b\nAC\nGT\n>two\n>three\n\nTT\n"


@pytest.mark.parametrize(("name", "pack"), [("in", bytes), ("in.gz", gzip.compress)])
@pytest.mark.parametrize(("block_size", "count"), [(400, 3), (None, 1)])
def test_the_demo_gives_each_splits_bytes(tmp_path, name, pack, block_size, count):
    data = b"0123456789" * 100
    path = written(tmp_path / name, pack(data))
    paths, pieces = zip(*read_all(DemoInputFormat(path, block_size=block_size)), strict=True)
    assert (paths, b"".join(pieces)) == ((str(path),) * count, data)


def test_the_demos_driver_adds_up_a_file_of_several_splits(tmp_path):
    path = written(tmp_path / "in", bytes(1000))
    result = file_sizes(str(path), str(tmp_path / "out"), "300").run("synchronous")
    assert result.counters["MAP_INPUT_RECORDS"] == 4
    assert (tmp_path / "out" / "part-r-00000").read_text() == f"{path}\t1000\n"


@pytest.mark.parametrize(
    "data", [FASTA, FASTA.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + FASTA, b"\n" + FASTA[:-1]]
)
def test_fasta_splits_exactly_however_it_was_saved(tmp_path, data):
    fasta = FastaInputFormat(written(tmp_path / "in.fa", data))
    assert read_all(fasta) == [("one a>b", "ACGT"), ("two", ""), ("three", "TT")]
    check_input_format(fasta)


@pytest.mark.parametrize(
    ("data", "cause"), [(b"hello\n", "text before"), (FASTA.replace(b"\n", b"\r"), "lone CR")]
)
def test_what_cannot_be_read_as_fasta_is_refused(tmp_path, data, cause):
    with pytest.raises(InputError, match=f"byte 0: .*{cause}"):
        read_all(FastaInputFormat(written(tmp_path / "in", data)))
