"""Describe each day's sessions, as a DataFrame: python -m mr_dask.examples.sessions LOG USERS

Both are CSV. LOG has the columns `user` and `time`, in ISO 8601; USERS has `id` and `country`.
A session ends when its user is silent for over half an hour, and counts on the day that it began.
It needs pandas.
"""

import sys
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

from mr_dask import Aggregate, Count, CountDistinct, Job, Mean, Quantiles, TopK, task_context
from mr_dask.formats import CsvInputFormat, Join

LONGEST_PAUSE = timedelta(minutes=30)

Row = dict[str, Any]


def by_user_and_time(offset: int, event: Row) -> Iterator[tuple[tuple[str, datetime], datetime]]:
    time = datetime.fromisoformat(event["time"])
    yield (event["user"], time), time


def cut_into_sessions(group: tuple[str], times: Iterator[datetime]) -> Iterator[tuple[str, Row]]:
    """The shuffle has sorted the times, so even a robot's million events need no list."""
    (user,) = group
    start = end = next(times)
    for time in times:
        if time - end > LONGEST_PAUSE:
            yield user, {"start": start, "seconds": (end - start).total_seconds()}
            start = time
        end = time
    yield user, {"start": start, "seconds": (end - start).total_seconds()}


def country_by_id(offset: int, user: Row) -> Iterator[tuple[str, str]]:
    yield user["id"], user["country"]


def by_day(user: str, match: tuple[Row, str | None]) -> Iterator[tuple[date, Row]]:
    session, country = match
    if country is None:
        task_context().increment("SESSIONS_OF_UNKNOWN_USERS")
    yield session["start"].date(), {"user": user, "country": country, "seconds": session["seconds"]}


def daily_sessions(log: str, users: str) -> Job:
    sessions = Job(
        CsvInputFormat(log), by_user_and_time, cut_into_sessions, group_prefix=1, name="sessions"
    )
    return Job(
        input=Join(sessions, (CsvInputFormat(users), country_by_id), how="left"),
        mapper=by_day,
        reducer=Aggregate(
            sessions=Count(),
            users=CountDistinct("user"),
            countries=CountDistinct("country"),
            mean_seconds=Mean("seconds"),
            median_and_p99=Quantiles([0.5, 0.99], "seconds"),
            longest=TopK(10, "seconds"),
        ),
        num_reducers=1,
        name="days",
    )


if __name__ == "__main__":
    days = daily_sessions(*sys.argv[1:]).run().to_pandas().rename(columns={"key": "day"})
    print(days.to_string(index=False, max_colwidth=60))
