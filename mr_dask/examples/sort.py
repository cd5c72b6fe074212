"""Sort lines across all the part files: python -m mr_dask.examples.sort INPUT OUTPUT"""

import sys
from collections.abc import Iterator

from mr_dask import Job, TotalOrderPartitioner
from mr_dask.formats import TextInputFormat, TextOutputFormat


def by_line(offset: int, line: str) -> Iterator[tuple[str, None]]:
    yield line, None


def sort(text: str, output: str) -> Job:
    return Job(
        input=TextInputFormat(text),
        mapper=by_line,
        partitioner=TotalOrderPartitioner(),
        output=TextOutputFormat(output),
    )


if __name__ == "__main__":
    sort(*sys.argv[1:]).run()
