"""Jobs of a chain share tasks, and must not be able to tell."""

import pytest

from mr_dask import Job, JobFailedError, batch_mapper, task_context
from mr_dask.formats import IterableInputFormat, MultipleInputs, TextInputFormat

ONE_RECORD = IterableInputFormat([(0, 0)])


def test_a_later_job_sees_values_as_they_were_when_yielded():
    def growing(key, values):
        seen = []
        for number in range(4):
            seen.append(number)
            yield number, seen

    @batch_mapper
    def lengths(batch):
        yield batch["key"], batch["value"].value_lengths()

    result = Job(Job(ONE_RECORD, reducer=growing), lengths).run("synchronous")
    assert result.records == [(0, 1), (1, 2), (2, 3), (3, 4)]


def test_a_later_job_may_change_the_values_that_it_is_given():
    def sharing(key, value):
        shared = ["first", "second"]
        return [("a", shared), ("b", shared)]

    earlier = Job(ONE_RECORD, sharing, num_reducers=0)
    result = Job(earlier, lambda key, items: [(key, items.pop())]).run("synchronous")
    assert result.records == [("a", "second"), ("b", "second")]


def test_a_job_that_is_read_twice_numbers_its_tasks_alike():
    def numbered(key, value):
        yield task_context().partition, 1

    ids = Job(MultipleInputs([(ONE_RECORD, None)] * 2), numbered, num_reducers=0)
    result = Job(MultipleInputs([(ids, None)] * 2)).run("synchronous")
    assert result.records == [(0, 1), (0, 1), (1, 1), (1, 1)]


@pytest.mark.parametrize(
    ("failing", "place"),
    [
        ("early", "reduce 0.*At key 0"),
        ("middle", "map 0.*At key 'from early'"),
        ("late", "map 0.*At key 'from middle'"),
    ],
)
def test_a_failure_names_its_own_job_and_key(failing, place):
    def step(name):
        return lambda key, value: [(f"from {name}", 1 / (name != failing))]

    job = Job(ONE_RECORD, reducer=step("early"), name="early")
    for name in ("middle", "late"):
        job = Job(job, step(name), num_reducers=0, name=name)
    with pytest.raises(JobFailedError, match=f"(?s)'{failing}' failed in {place}"):
        job.run("synchronous")


def test_a_later_jobs_bad_record_is_shown_since_it_lies_in_no_file(tmp_path):
    (tmp_path / "in").write_text("1\nx\n")
    lines = Job(TextInputFormat(tmp_path / "in"), num_reducers=0)
    job = Job(lines, lambda offset, line: [(int(line), 1)], max_bad_records=1)
    [bad] = job.run("synchronous").bad_records
    assert (bad.path, bad.offset) == (None, None)
    assert "The record was (2, 'x')" in bad.error


def test_a_chain_of_thousands_of_map_only_jobs_runs_in_one_task():
    job = IterableInputFormat([(0, 0), (1, 1)])
    for _ in range(5_000):
        job = Job(job, lambda key, count: [(key, count + 1)], num_reducers=0)
    result = job.run("synchronous")
    assert result.records == [(0, 5_000), (1, 5_001)]
    assert {stage.counters["MAP_INPUT_RECORDS"] for stage in result.stages} == {2}
