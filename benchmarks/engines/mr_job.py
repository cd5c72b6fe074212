"""mrjob's local runner, which runs each task as a process."""

import os
import sys
from pathlib import Path

from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.protocol import TextProtocol


class Job(MRJob):
    INTERNAL_PROTOCOL = TextProtocol  # Much quicker than the default, JSON.
    OUTPUT_PROTOCOL = TextProtocol


class WordCount(Job):
    def mapper(self, _, line):
        for word in line.split():
            yield word, "1"

    def reducer(self, word, counts):
        yield word, str(sum(map(int, counts)))

    combiner = reducer


class Index(Job):
    """mrjob gives no byte offsets. Any name that is unique to its line gives the same answer."""

    def mapper_init(self):
        self.task, self.lines = jobconf_from_env("mapreduce.task.partition"), 0

    def mapper(self, _, line):
        self.lines += 1
        place = f"{self.task}:{self.lines}"
        for word in line.split():
            yield word, place

    def reducer(self, word, places):
        yield word, str(len(set(places)))


class Sort(Job):
    """The local runner sorts all map output at once, and cuts it into ranges for the reducers."""

    def mapper(self, _, line):
        yield line.split("\t", 1)

    def reducer(self, key, values):
        for value in values:
            yield key, value


JOBS = {"wordcount": WordCount, "index": Index, "sort": Sort}


def write(order, output: Path) -> None:
    options = ["--no-conf", "--runner=local", f"--num-cores={order.cores}", "--no-bootstrap-mrjob"]
    options += [f"--python-bin={sys.executable}", f"--cmdenv=RACE_JOB={order.job}"]
    job = JOBS[order.job]([*options, f"--output-dir={output}", str(order.input)])
    with job.make_runner() as runner:
        runner.run()


if __name__ == "__main__":
    # mrjob runs a copy of this file for each task, in a folder where `benchmarks` is out of sight.
    if "RACE_JOB" in os.environ:
        JOBS[os.environ["RACE_JOB"]].run()
    else:
        from benchmarks.engines import Order

        order = Order.from_command_line()
        order.time_each(lambda output: write(order, output))
