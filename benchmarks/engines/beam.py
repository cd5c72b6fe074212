"""Beam's local runner in Python, with a process for each core."""

import operator
import uuid
from collections.abc import Iterator
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from benchmarks.engines import Order


def write(pairs: beam.PCollection, output: Path) -> None:
    rows = pairs | beam.MapTuple(lambda key, value: f"{key}\t{value}")
    rows | beam.io.WriteToText(str(output / "part"))


def wordcount(lines: beam.PCollection, output: Path) -> None:
    pairs = lines | beam.FlatMap(lambda line: [(word, 1) for word in line.split()])
    write(pairs | beam.CombinePerKey(sum), output)


class WordsAndLines(beam.DoFn):
    """It has no byte offsets. Any number that is unique to its line gives the same answer."""

    def start_bundle(self) -> None:
        self.place = uuid.uuid4().int % 2**62

    def process(self, line: str) -> Iterator[tuple[str, int]]:
        self.place += 1
        for word in line.split():
            yield word, self.place


def index(lines: beam.PCollection, output: Path) -> None:
    groups = lines | beam.ParDo(WordsAndLines()) | beam.GroupByKey()
    write(groups | beam.MapTuple(lambda word, places: (word, len(set(places)))), output)


def sort(lines: beam.PCollection, output: Path) -> None:
    # Beam cannot sort. Grouping by the first character makes ranges that can be sorted apart.
    def write_sorted(first: str, group: list[str]) -> None:
        (output / f"part-{ord(first):03}").write_text("\n".join(sorted(group)) + "\n")

    output.mkdir()
    lines | beam.GroupBy(operator.itemgetter(0)) | beam.MapTuple(write_sorted)


def run(order: Order, output: Path) -> None:
    job = {"wordcount": wordcount, "index": index, "sort": sort}[order.job]
    settings = {"direct_num_workers": order.cores, "direct_running_mode": "multi_processing"}
    with beam.Pipeline(FnApiRunner(), PipelineOptions([], **settings)) as pipeline:
        job(pipeline | beam.io.ReadFromText(str(order.input)), output)


if __name__ == "__main__":
    order = Order.from_command_line()
    order.time_each(lambda output: run(order, output))
