"""Faults that users have met in other MapReduce engines, and a whole job recorded from Hadoop."""

import json
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
from support.model import assert_same, listed
from support.recordings import HADOOP

from mr_dask import Job, JobFailedError, Reducer, Sum, task_context
from mr_dask.formats import IterableInputFormat, TextInputFormat, TextOutputFormat

NAN = float("nan")


def run(pairs, mapper=None, reducer=None, **options):
    return Job(IterableInputFormat(pairs, 2), mapper, reducer, **options).run("synchronous")


def counts(keys, **options):
    return run([(key, 1) for key in keys], None, Sum(), **options).records


def python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_word_count_equals_hadoops_byte_for_byte(tmp_path):
    recording = HADOOP / "jobs/wordcount"
    recorded = json.loads((recording / "counters.json").read_text())
    result = Job(
        TextInputFormat(recording / "input.txt", max_split_size=recorded["split_size"]),
        lambda offset, line: [(word, 1) for word in re.findall("[^ \t\f]+", line)],
        Sum(),
        TextOutputFormat(tmp_path / "out"),
        combiner=Sum(),
        num_reducers=recorded["reducers"],
    ).run("synchronous")

    def parts(folder):
        return {part.name: part.read_bytes() for part in folder.glob("part-*")}

    assert parts(tmp_path / "out") == parts(recording)
    hadoops = recorded["counters"]["org.apache.hadoop.mapreduce.TaskCounter"]
    shared = [
        name for name in hadoops if re.fullmatch("(MAP|COMBINE|REDUCE).*(RECORDS|GROUPS)", name)
    ]
    assert len(shared) == 7
    assert [result.counters[name] for name in shared] == [hadoops[name] for name in shared]


def test_partitions_do_not_depend_on_the_hash_seed(monkeypatch):
    keys = ["k", b"k", None, ("k", None)]
    script = (
        f"from mr_dask import HashPartitioner\nfor k in {keys}: print(HashPartitioner()(k, 997))"
    )
    answers = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        answers.add(python(script))
    assert len(answers) == 1
    assert dict(counts(keys * 2, num_reducers=3)) == dict.fromkeys(keys, 2)


def test_numbers_sort_by_value():
    keys = [10, 9, -1, 100, 9.5, 2**70]
    assert [key for key, _ in counts(keys)] == sorted(keys)


@pytest.mark.parametrize("combiner", [None, Sum(), lambda key, values: [(key, sum(values))]])
def test_nans_are_one_key_and_zeros_another(combiner):
    found = counts([NAN, 0.0, -NAN, -0.0, np.float32("nan")], combiner=combiner)
    assert_same(found, [(0.0, 2), (NAN, 3)])


def test_keys_that_python_cannot_compare_sort_by_rank():
    assert counts([(1,), "a", 1, None]) == [(None, 1), (1, 1), ("a", 1), ((1,), 1)]


def test_a_key_and_its_value_keep_their_types():
    assert_same(run([((1, 2), {1: b"x"})], None, listed).records, [((1, 2), [{1: b"x"}])])


def test_a_value_is_kept_as_it_was_when_yielded():
    def growing(key, value):
        for number in range(3):
            value.append(number)
            yield key, value

    assert run([("k", [])], growing, listed).records == [("k", [[0], [0, 1], [0, 1, 2]])]


def test_a_sum_past_64_bits_is_exact():
    assert run([("k", 2**62)] * 9, None, Sum(), combiner=Sum()).records == [("k", 9 * 2**62)]


@pytest.mark.parametrize("combiner", [None, Sum()])
def test_numpy_integers_do_not_wrap_around_in_a_sum(combiner):
    assert run([("k", np.uint8(200))] * 3, None, Sum(), combiner=combiner).records == [("k", 600)]


def test_numpy_timedeltas_add_up_as_themselves():
    second = np.timedelta64(1, "s")
    assert_same(run([("k", second)] * 3, None, Sum()).records, [("k", 3 * second)])


@pytest.mark.parametrize("values", [[None], ["1", "2"], [(1, 2), (3, 4)]])
def test_what_is_not_a_sum_is_refused(values):
    with pytest.raises(JobFailedError, match=r"Sum\(\) got"):
        run([("k", value) for value in values], None, Sum())


class KeepValues(Reducer):
    def reduce(self, key, values):
        self.values = values

    def cleanup(self):
        yield "total", sum(self.values)


class HoldLock(KeepValues):
    def __init__(self):
        self.lock = threading.Lock()


class YieldInSetup(KeepValues):
    def setup(self):
        yield "header", 0


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"mapper": lambda key, value: [([key], value)]}, "tuple"),
        ({"mapper": lambda key, value: iter(["ab"])}, "'ab'"),
        ({"mapper": lambda key, value: ("word", 1)}, "'word'"),
        ({"mapper": lambda key, value: ("ab", "cd")}, "'ab'"),
        ({"combiner": lambda key, values: [(key.upper(), 1)]}, "changed the key 'k' to 'K'"),
        ({"reducer": lambda key, v: [(key, sum(v) / len(list(v)))]}, "read a second time"),
        ({"combiner": lambda key, values: 1 / 0}, "combiner was at the key 'k'"),
        ({"reducer": HoldLock()}, "in setup, not in __init__"),
        ({"reducer": KeepValues()}, "read after the reducer has moved on"),
        ({"reducer": YieldInSetup()}, "YieldInSetup.setup cannot yield"),
    ],
)
def test_a_mistake_is_an_error_and_not_a_wrong_answer(parts, message):
    with pytest.raises(JobFailedError, match=message):
        run([("k", 1)] * 4, **parts)


def test_stop_iteration_in_a_mapper_does_not_end_the_input(tmp_path):
    (tmp_path / "in").write_text("a\n\nb\n")
    job = Job(TextInputFormat(tmp_path / "in"), lambda offset, line: [(next(iter(line)), 1)])
    with pytest.raises(JobFailedError, match="in, byte 2"):
        job.run("synchronous")


def test_a_job_that_runs_again_reads_its_input_again(tmp_path):
    job = Job(TextInputFormat(tmp_path / "in"))
    for text in ("old", "newer"):
        (tmp_path / "in").write_text(text)
        assert job.run("synchronous").records == [(0, text)]


def test_a_failed_attempts_counts_are_forgotten():
    def count(key, value):
        if key == 2 and task_context().attempt == 0:
            raise OSError("first try")
        task_context().increment("seen")

    result = Job(IterableInputFormat([(key, None) for key in range(3)]), count).run("synchronous")
    assert (result.counters["seen"], result.counters["MAP_INPUT_RECORDS"]) == (3, 3)
    assert [attempt.status for attempt in result.attempts[:2]] == ["failed", "won"]


FILL_THE_DISK = """
import resource, sys, dask
from mr_dask import Job, JobFailedError
from mr_dask.formats import IterableInputFormat, TextOutputFormat

dask.config.set({"mr-dask.task-memory": "1MiB", "temporary-directory": sys.argv[1]})
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
mapper = lambda *_: ((number, str(number**9)) for number in range(100_000))
try:
    Job(IterableInputFormat([(0, 0)]), mapper, None, TextOutputFormat("out")).run("synchronous")
except JobFailedError as error:
    print(error)
"""


def test_a_spill_that_cannot_be_written_names_its_folder(tmp_path, monkeypatch):
    (spills := tmp_path / "spills").mkdir()
    monkeypatch.setenv("TMPDIR", str(spills))
    assert str(spills) in python(FILL_THE_DISK, spills, cwd=tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("role", ["mapper", "combiner", "reducer"])
def test_a_bare_pair_is_refused_though_its_key_and_value_look_like_pairs(role):
    with pytest.raises(JobFailedError, match=f"The {role} returned .* pairs belong"):
        run([(("a", "b"), 1)], **{role: lambda key, _: (key, (3, 1))})


def test_two_pairs_may_be_returned_as_a_tuple_or_led_by_the_key_in_a_list():
    edge = [(("x", "y"), 1)]
    assert run(edge, None, lambda *_: (("a", 1), ("b", 2))).records == [("a", 1), ("b", 2)]
    assert run(edge, None, lambda key, _: [key, key[::-1]]).records == [("x", "y"), ("y", "x")]
