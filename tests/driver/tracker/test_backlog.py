from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from mr_dask.driver.tracker.backlog import Backlog

SOME_HOSTS = st.frozensets(st.sampled_from("abcd"))


@dataclass(frozen=True)
class Task:
    key: int
    size: int
    hosts: tuple[str, ...]
    avoid: frozenset[str] = frozenset()


@given(st.lists(SOME_HOSTS, max_size=12), st.lists(SOME_HOSTS.filter(bool), max_size=12))
def test_a_worker_gets_its_largest_task_however_hosts_come_and_go(holders, moments):
    waiting = [Task(key, 100 - key, tuple(sorted(hosts))) for key, hosts in enumerate(holders)]
    backlog = Backlog()
    for task in waiting:
        backlog.add(task)
    for hosts in moments:
        near = [task for task in waiting if min(hosts) in task.hosts]
        unclaimed = [task for task in waiting if hosts.isdisjoint(task.hosts)]
        expected = next(iter(near + unclaimed), None)
        assert backlog.take_near([min(hosts)], hosts, bool) == expected
        waiting = [task for task in waiting if task != expected]
    assert list(backlog) == waiting
