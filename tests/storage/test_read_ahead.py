"""Requests are counted here. The round trips that they take are a benchmark's to judge."""

import time

from support.outputs import claimed, on
from support.proxy import longest_chain
from support.reading import plan_of

from mr_dask.core.attempt import Attempt
from mr_dask.core.sizes import KIB
from mr_dask.formats import CombineFileInputFormat
from mr_dask.protocol.reading import read_split
from mr_dask.storage.fetching import fetch
from mr_dask.storage.read_ahead import read_ahead

pytestmark = on("proxied-s3")


def test_combined_small_files_take_one_request_each_and_overlap(place):
    for number in range(20):
        place.put(f"in/{number:02}", b"%d" % number)
    combined = CombineFileInputFormat(place.input("in"))
    (split,) = plan_of(combined, 1).splits
    place.proxy.take_requests()
    place.proxy.delay = 0.3
    assert [line for _, line in read_split(combined, split)] == list(map(str, range(20)))
    assert len(place.proxy.requests) == 20
    assert longest_chain(place.proxy.requests) < 10


def test_no_more_is_held_than_a_quarter_of_the_budget(place, monkeypatch):
    for number in range(12):
        place.put(f"in/{number:02}", bytes(KIB))
    place.put("in/large", bytes(2 * KIB))
    files, started = place.input("in").list_files(), []
    monkeypatch.setattr(
        "mr_dask.storage.read_ahead.fetch", lambda *what: started.append(what) or fetch(*what)
    )
    fetched = []
    for file in read_ahead(files, Attempt(memory_budget=16 * KIB)):
        time.sleep(0.01)
        assert len(started) - len(fetched) <= 4
        fetched.append(file and file._content)
    assert fetched == [bytes(KIB)] * 12 + [None]


def test_a_file_that_fails_to_come_ahead_is_asked_for_again(place):
    place.put("in/a", b"a")
    combined = CombineFileInputFormat(place.input("in"))
    (split,) = plan_of(combined, 1).splits
    failures = [(500, b"")]
    place.proxy.answer = lambda request: failures and failures.pop()
    assert read_split(combined, split) == [(0, "a")]
    assert not failures


def test_an_attempt_reads_the_claim_once_as_it_stores_its_part(place):
    with claimed(place.output()) as run:
        place.proxy.take_requests()
        place.proxy.delay = 0.4
        run.attempt([("a", 1)])
        place.proxy.delay = 0
        first, second, *late = place.proxy.take_requests()
    assert {first.method, second.method} == {"HEAD", "PUT"}
    assert longest_chain([first, second]) == 1
    assert len(late) <= 1  # On a machine so busy that the first look grew stale.
