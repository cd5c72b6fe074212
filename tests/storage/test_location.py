import time

import pytest

from mr_dask.storage.location import describe_failure, redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:se/cret@bucket/a", "s3://bucket/a"),
        ("ftp://me:p@ss@host/a and ftp://you:x@other", "ftp://host/a and ftp://other"),
        ("webhdfs://host:9870/a@b", "webhdfs://host:9870/a@b"),
        ("zip://a::ftp://me:secret@host/b", "zip://a::ftp://host/b"),
        ("'https://host/a?secret' failed", "'https://host/a' failed"),
        ("s3://bucket/a?token=secret", "s3://bucket/a"),
        ("s3://bucket/a?.txt", "s3://bucket/a?.txt"),
    ],
)
def test_passwords_and_queries_are_left_out(text, shown):
    assert redact(text) == shown


def test_a_failure_loses_the_query_of_a_bare_path():
    error = OSError("why? GET /a?token=secret failed\nmore")
    assert describe_failure(error) == "OSError: why? GET /a failed"


@pytest.mark.parametrize("piece", ["a://b:", "http://", "?", "a://b:c?", "a://b:@c://d:"])
def test_long_text_that_looks_like_urls_does_not_take_quadratic_time(piece):
    started = time.process_time()
    describe_failure(OSError(piece * 100_000))
    assert time.process_time() - started < 5
