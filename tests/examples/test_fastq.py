import pytest
from support.reading import read_all, written

from mr_dask import InputError
from mr_dask.examples.fastq import FastqInputFormat
from mr_dask.testing import check_input_format

READS = b"@a 1\nACG\n+\n@+I\n@b\r\nT\r\n+b\r\n+\r\n@empty\n\n+\n\n@c\nGG\n+\n@@\n\n"


def test_qualities_that_look_like_a_name_do_not_start_a_read(tmp_path):
    source = FastqInputFormat(written(tmp_path / "in.fq", READS))
    expected = [
        ("a 1", ("ACG", "@+I")),
        ("b", ("T", "+")),
        ("empty", ("", "")),
        ("c", ("GG", "@@")),
    ]
    assert read_all(source) == expected
    check_input_format(source)


@pytest.mark.parametrize("data", [READS[:-3], READS.replace(b"T\r\n", b"T\nT\n")])
def test_a_cut_off_or_wrapped_read_fails_at_every_split_size(tmp_path, data):
    for size in range(1, len(data)):
        with pytest.raises(InputError, match="not a read of four lines"):
            read_all(FastqInputFormat(written(tmp_path / "in.fq", data), block_size=size))
