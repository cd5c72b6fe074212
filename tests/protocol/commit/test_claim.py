import pickle
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import dask.config
import pytest
from support.outputs import Run, claimed, on, write_parts

from mr_dask.core.errors import OutputError
from mr_dask.protocol.commit import claim

NEW = [("new", 2)]
ONE_PART = ["out/_SUCCESS", "out/part-r-00000"]

KILLED_CLIENT = """
import os, pickle, signal, sys
from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext

output = pickle.load(sys.stdin.buffer)
output._create_committer("killed").claim([])
with Attempt("killed", "r-00007").as_current():
    output._write_attempt([("dead", 0)], TaskContext())
os.kill(os.getpid(), signal.SIGKILL)
"""


@on("local", "s3", "hdfs")
def test_the_next_job_clears_what_a_killed_one_left(place):
    subprocess.run([sys.executable, "-c", KILLED_CLIENT], input=pickle.dumps(place.output()))
    assert any("r-00007" in path for path in place.tree())

    write_parts(place.output(), NEW)
    assert place.tree() == ONE_PART
    assert place.lines() == ["new\t2"]


@on("local", "s3", "hdfs")
def test_a_second_job_is_refused_and_the_first_is_unharmed(place):
    with claimed(place.output()) as first:
        receipt = first.attempt(NEW)
        with pytest.raises(OutputError, match="claimed by a running job"):
            write_parts(place.output(overwrite=True), [("second", 0)])
        first.commit(receipt)
    assert place.tree() == ONE_PART
    assert place.lines() == ["new\t2"]


def test_of_jobs_that_start_together_exactly_one_gets_the_output(place):
    def try_to_claim(run, start):
        start.wait()
        try:
            run.committer.claim([])
        except OutputError as error:
            return "refused" if "claimed by a running job" in str(error) else str(error)
        return "claimed"

    for _ in range(10 if place.kind == "local" else 2):
        runs = [Run(place.output()) for _ in range(3)]
        with ThreadPoolExecutor(3) as pool:
            outcomes = list(pool.map(try_to_claim, runs, [threading.Barrier(3)] * 3))
        for run in runs:
            run.committer.release()
        assert sorted(outcomes) == ["claimed", "refused", "refused"]
        assert place.tree() == []


def test_a_claim_that_is_not_renewed_lapses_and_can_no_longer_commit(place):
    def frozen(self):
        self._released.wait()

    with dask.config.set({"mr-dask.lease": 0}), mock.patch.object(claim.Claim, "_renew", frozen):
        late = Run(place.output())
        late.committer.claim([])
    receipt = late.attempt([("late", 0)])
    time.sleep(1.1)

    write_parts(place.output(), NEW)
    with pytest.raises(OutputError, match="claim is gone"):
        late.commit(receipt)
    late.committer.release()
    assert place.tree() == ONE_PART
    assert place.lines() == ["new\t2"]


@on("local")
def test_a_running_job_keeps_its_claim_past_the_lease(place):
    with dask.config.set({"mr-dask.lease": "200ms"}), claimed(place.output()):
        time.sleep(1.4)
        with pytest.raises(OutputError, match="claimed by a running job"):
            write_parts(place.output(), NEW)


@on("local")
def test_a_client_whose_clock_is_ahead_does_not_take_a_live_claim(place):
    ahead = mock.Mock(time=lambda: time.time() + 3600)
    with (
        claimed(place.output()),
        mock.patch.object(claim, "time", ahead),
        pytest.raises(OutputError, match="claimed by a running job"),
    ):
        write_parts(place.output(), NEW)


@on("local")
def test_a_worker_that_cannot_see_the_output_says_so(place):
    with claimed(place.output()) as run:
        check = pickle.loads(pickle.dumps(run.committer.visibility_check()))
        check()
        shutil.rmtree(f"{place.url}/.out.mr-dask")
        with pytest.raises(OutputError, match="a worker cannot see this output"):
            check()
