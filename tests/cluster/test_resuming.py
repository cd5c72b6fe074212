"""With a checkpoint, killing processes costs only the tasks that were running."""

import json
import os
from collections import Counter

from support.command import COMMAND, mr_dask
from support.dask_processes import HOSTS, DaskProcesses
from support.gates import eventually

from mr_dask.cli.job_file import load_job_file

# Every task notes that it ran. Once so many have, a file holds the later ones still.
JOB_FILE = """
import os, time
from mr_dask import Job, task_context
from mr_dask.formats import TextInputFormat, TextOutputFormat

def note(task):
    with open("{folder}/ran", "a") as ran:
        ran.write(task + "\\n")
    with open("{folder}/ran") as ran:
        earlier = ran.read().splitlines().index(task)
    while any(os.path.exists(f"{folder}/hold {{count}}") for count in range(earlier + 1)):
        time.sleep(0.02)

def mapper(offset, line):
    note(f"map {{line}}")
    return [(key, int(line) * key) for key in range(5)]

def first(key, values):
    note(f"first {{key}}")
    return [(value % 5, (key, value)) for value in range(sum(values) + 5)]

def last(key, values):
    note(f"last {{key}}")
    yield key, list(values)

options = dict(num_reducers=5, partitioner=lambda key, reducers: key, divide=False)
head = Job(TextInputFormat("{folder}/in"), mapper, first, **options)
job = Job(head, None, last, TextOutputFormat("{folder}/out"), **options)
"""
TASKS = Counter(
    f"{name} {number}"
    for name, count in (("map", 10), ("first", 5), ("last", 5))
    for number in range(count)
)


class Pipeline:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "job.py"
        self.file.write_text(JOB_FILE.format(folder=folder))
        (folder / "in").mkdir()
        for number in range(10):
            (folder / "in" / str(number)).write_text(f"{number}\n")
        assert mr_dask("run", self.file, "--scheduler", "synchronous").code == 0
        self.clean = self.parts()
        (folder / "out").rename(folder / "clean")

    def parts(self):
        return {path.name: path.read_bytes() for path in self.folder.glob("out/part-*")}

    def hold_after(self, count):
        """And forget what has run."""
        (self.folder / "ran").write_text("")
        self.let_go()
        (self.folder / f"hold {count}").touch()

    def let_go(self):
        for path in self.folder.glob("hold *"):
            path.unlink()

    def ran(self):
        return (self.folder / "ran").read_text().splitlines()


def entries(fs, folder):
    lines = (line for file in fs.find(f"{folder}/journal") for line in fs.cat(file).splitlines())
    return len({each["key"] for line in lines if "pieces" in (each := json.loads(line[17:]))})


def test_after_everything_is_killed_a_new_cluster_repeats_only_what_was_running(tmp_path, s3):
    pipeline, kept = Pipeline(tmp_path), s3.new_folder()
    options = [f"--storage-option={name}={value}" for name, value in s3.storage_options.items()]
    run = ["run", pipeline.file, "--checkpoint", kept, *options, "--scheduler"]
    # At 80 % of the maps, in the middle of the chain, and in its last reducers.
    finished = []
    for done in 8, 13, 18:
        pipeline.hold_after(more := done - len(finished))
        with DaskProcesses(tmp_path / str(done)) as cluster:
            cluster.add_worker(threads=2)
            cluster.start("client", [*COMMAND, *run, cluster.address])
            eventually(lambda more=more: len(pipeline.ran()) >= more + 2)
            eventually(lambda done=done: entries(s3.fs, kept) == done)
        assert set(pipeline.ran()).isdisjoint(finished)
        assert not pipeline.parts()
        finished += pipeline.ran()[:more]

    pipeline.hold_after(len(TASKS))
    with DaskProcesses(tmp_path / "last") as cluster:
        cluster.add_worker()
        started = mr_dask(*run, cluster.address, "--detach")
        ended = mr_dask("wait", started.out.strip(), "--scheduler", cluster.address)
    assert "10 maps and 8 reducers; the rest ran, as they had not finished before" in ended.err
    assert (Counter(finished + pipeline.ran()), pipeline.parts()) == (TASKS, pipeline.clean)


def test_a_lost_worker_costs_only_its_running_task(tmp_path, cluster):
    pipeline = Pipeline(tmp_path)
    pipeline.hold_after(15)
    job = load_job_file(os.fspath(pipeline.file))
    running = job.submit(cluster.client, checkpoint=tmp_path / "kept")
    eventually(lambda: len(pipeline.ran()) == 17)
    next(each for each in cluster.connected().values() if HOSTS[0] in each.process.args).kill()
    pipeline.let_go()
    result = running.wait_for_completion(90)
    assert pipeline.parts() == pipeline.clean
    assert [task[:4] for task in (Counter(pipeline.ran()) - TASKS).elements()] == ["last"]
    assert any(attempt.status == "discarded" for attempt in result.stages[0].attempts)
    assert not any(each._why_repeated for stage in result.stages for each in stage.attempts)
    assert not any(stage.counters["REUSED_TASKS"] for stage in result.stages)
