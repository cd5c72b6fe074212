"""Cut a web log into visits, by secondary sort: python -m mr_dask.examples.visits LOGS OUTPUT

The log is in the Common Log Format. A visit ends when its host is silent for over half an hour.
"""

import re
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta

from mr_dask import Job, task_context
from mr_dask.formats import TextInputFormat, TextOutputFormat

REQUEST = re.compile(r"(?P<host>\S+) \S+ \S+ \[(?P<time>[^]]+)\]")
LONGEST_PAUSE = timedelta(minutes=30)


def by_host_and_time(offset: int, line: str) -> Iterator[tuple[tuple[str, float], datetime]]:
    if request := REQUEST.match(line):
        time = datetime.strptime(request["time"], "%d/%b/%Y:%H:%M:%S %z")
        yield (request["host"], time.timestamp()), time
    else:
        task_context().increment("UNREADABLE_LINES")


def cut_into_visits(group: tuple[str], times: Iterator[datetime]) -> Iterator[tuple[str, str]]:
    """The shuffle has sorted the times, so even a robot's million requests need no list."""
    (host,) = group
    start = end = next(times)
    requests = 1
    for time in times:
        if time - end > LONGEST_PAUSE:
            yield host, describe(start, end, requests)
            start, requests = time, 0
        end, requests = time, requests + 1
    yield host, describe(start, end, requests)


def describe(start: datetime, end: datetime, requests: int) -> str:
    return f"{start.isoformat()}\t{end - start}\t{requests}"


def visits(logs: str, output: str) -> Job:
    return Job(
        input=TextInputFormat(logs),
        mapper=by_host_and_time,
        group_prefix=1,
        reducer=cut_into_visits,
        output=TextOutputFormat(output),
    )


if __name__ == "__main__":
    visits(*sys.argv[1:]).run()
