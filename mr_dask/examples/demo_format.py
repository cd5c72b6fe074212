"""A format in the style of Hadoop's tutorials: python -m mr_dask.examples.demo_format INPUT OUTPUT

Each split is one record. The job adds up the bytes of each file, however many splits it has.
"""

import sys
from collections.abc import Iterator

from mr_dask import CursorRecordReader, FileInputFormat, FileSplit, Job, Sum, TaskContext
from mr_dask.formats import TextOutputFormat


class DemoRecordReader(CursorRecordReader[str, bytes]):
    """Gives one record: the file's path, and the split's bytes."""

    def initialize(self, split: FileSplit, context: TaskContext) -> None:
        self.split = split
        self.value: bytes | None = None

    def next_key_value(self) -> bool:
        if self.value is not None:
            return False
        with self.split.open() as stream:
            # A compressed file that is read whole is longer than its split says.
            self.value = stream.read() if self.split.whole else stream.read(self.split.length)
        return True

    def get_current_key(self) -> str:
        return self.split.path

    def get_current_value(self) -> bytes:
        return self.value or b""

    def get_progress(self) -> float:
        return 0.0 if self.value is None else 1.0


class DemoInputFormat(FileInputFormat[str, bytes]):
    def create_record_reader(self, split: FileSplit, context: TaskContext) -> DemoRecordReader:
        return DemoRecordReader()


def measure(path: str, data: bytes) -> Iterator[tuple[str, int]]:
    yield path, len(data)


def file_sizes(files: str, output: str, block_size: str = "1MiB") -> Job:
    return Job(
        input=DemoInputFormat(files, block_size=block_size),
        mapper=measure,
        reducer=Sum(),
        output=TextOutputFormat(output),
    )


if __name__ == "__main__":
    file_sizes(*sys.argv[1:]).run()
