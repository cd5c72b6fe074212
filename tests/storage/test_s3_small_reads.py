import pytest
from support.outputs import on

from mr_dask.storage import overlap, s3, s3_small_reads
from mr_dask.storage.location import locate

pytestmark = on("proxied-s3")
NAMES = ["first", "a b+c", "l'été/5€", "50%25&x=~", "a#b"]


@pytest.fixture
def read(place):
    for name in NAMES:
        place.put(f"in/{name}", f"<{name}>".encode())
    (folder,) = place.input("in")._locations()
    # A client of its own, which has seen no request yet.
    folder = locate(folder.url, folder.fs.storage_options | {"skip_instance_cache": True})

    def read(name, how=s3_small_reads.read):
        data, info = overlap.run(folder, how(folder / name, range(1, 4)))
        return data, info["size"], info["ETag"]

    return read


def test_copies_of_the_first_request_read_what_built_ones_do(read, monkeypatch):
    built = [read(name, s3.read) for name in NAMES]
    assert read("first") == built[0]
    monkeypatch.delattr(s3, "read")
    assert [read(name) for name in NAMES] == built


def test_a_copy_that_is_refused_is_built_in_full_and_not_tried_again(read, place):
    expected, failures = read("first"), [(403, b"")]
    place.proxy.take_requests()
    place.proxy.answer = lambda request: failures and failures.pop()
    assert read("first") == expected
    with pytest.raises(FileNotFoundError):
        read("missing")
    assert len(place.proxy.requests) == 3
