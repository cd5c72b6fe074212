"""Keep the lines that match: python -m mr_dask.examples.grep PATTERN INPUT OUTPUT"""

import re
import sys
from collections.abc import Callable, Iterator

from mr_dask import Job
from mr_dask.formats import TextInputFormat, TextOutputFormat


def matching(pattern: str) -> Callable[[int, str], Iterator[tuple[str, None]]]:
    expression = re.compile(pattern)

    def keep_matches(offset: int, line: str) -> Iterator[tuple[str, None]]:
        if expression.search(line):
            yield line, None

    return keep_matches


def grep(pattern: str, text: str, output: str) -> Job:
    return Job(
        input=TextInputFormat(text),
        mapper=matching(pattern),
        num_reducers=0,  # With no shuffle, the lines stay in input order.
        output=TextOutputFormat(output),
    )


if __name__ == "__main__":
    grep(*sys.argv[1:]).run()
