import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mr_dask import Job
from mr_dask.examples import join, pagerank, wordcount_batch

TEXT = "the cat\n  The\u00a0dog\x1fsat \n\nthe end"


def lines_in(folder):
    parts = sorted(Path(folder).glob("part-*"))
    return [line for part in parts for line in part.read_text().split("\n")[:-1]]


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """Runs an example as a program, in this process, on the files given. Returns its output."""
    monkeypatch.chdir(tmp_path)
    run_job = Job.run
    monkeypatch.setattr(Job, "run", lambda job: run_job(job, "synchronous"))

    def run(name, *arguments, files):
        for file, text in files.items():
            Path(file).write_text(text)
        monkeypatch.setattr(sys, "argv", [name, *arguments, "out"])
        runpy.run_path(str(Path(pagerank.__file__).with_name(f"{name}.py")), run_name="__main__")
        return lines_in("out")

    return run


@pytest.mark.parametrize("example", ["wordcount", "wordcount_batch"])
def test_word_count_counts_what_str_split_gives(run_example, example):
    expected = [f"{word}\t{count}" for word, count in sorted(Counter(TEXT.split()).items())]
    assert run_example(example, "in", files={"in": TEXT}) == expected


@given(
    st.lists(st.text("ab ")) | st.lists(st.text("ab\u00e9 \t\x0b\x1c\x85\u00a0\u200b\u2028")),
    st.sampled_from([pa.string(), pa.large_string()]),
)
def test_the_batch_mapper_finds_the_words_of_str_split(lines, string):
    batch = pa.record_batch({"value": pa.array(["sliced off", *lines], string)}).slice(1)
    [(words, _)] = wordcount_batch.count_words(batch)
    words.validate(full=True)
    assert words.to_pylist() == " ".join(lines).split()


def test_the_batch_mapper_agrees_with_str_split_on_every_character():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    lines = [f"{character}a{character}b{character}" for character in characters]
    [(words, _)] = wordcount_batch.count_words(pa.record_batch({"value": lines}))
    assert words.equals(pa.array(" ".join(lines).split()))


def test_grep_keeps_matching_lines_in_input_order(run_example):
    assert run_example("grep", "^the", "in", files={"in": TEXT}) == ["the cat", "the end"]


def test_sort_keeps_repeated_and_empty_lines(run_example):
    assert run_example("sort", "in", files={"in": "b\n\na\nb\n"}) == ["", "a", "b", "b"]


def test_the_inverted_index_names_each_file_once(run_example):
    files = {"a.txt": "Red fish, red!", "b.txt": "blue fish"}
    index = run_example("inverted_index", "*.txt", files=files)
    assert index == ["blue\tb.txt", "fish\ta.txt,b.txt", "red\ta.txt"]


def test_a_pause_of_over_half_an_hour_starts_a_visit(run_example):
    requests = [
        ("ann", "11:00:01 +0000"),
        ("bo", "10:10:00 +0000"),
        ("ann", "10:00:00 +0000"),
        ("ann", "12:30:00 +0200"),
    ]
    log = "".join(f'{host} - - [01/Mar/2026:{time}] "GET /" 200 1\n' for host, time in requests)
    assert run_example("visits", "log", files={"log": log + "noise\n"}) == [
        "ann\t2026-03-01T10:00:00+00:00\t0:30:00\t2",
        "ann\t2026-03-01T11:00:01+00:00\t0:00:00\t1",
        "bo\t2026-03-01T10:10:00+00:00\t0:00:00\t1",
    ]


def test_the_join_keeps_the_orders_of_known_customers(run_example):
    files = {
        "customers": "id,name\n1,Ann\n2,Bo\n3,Cy\n",
        "orders": "customer,item\n2,tea\n9,jam\n1,pen\n2,cup\n",
    }
    joined = run_example("join", "customers", "orders", files=files)
    assert joined == ["Ann\tpen", "Bo\ttea", "Bo\tcup"]


def test_the_join_pairs_an_order_with_every_name_and_counts_the_unmatched(tmp_path):
    (tmp_path / "customers").write_text("id,name\n1,Ann\n1,Al\n2,\n")
    (tmp_path / "orders").write_text("customer,item\n2,tea\n1,pen\n9,jam\n1,cup\n")
    result = join.join(*(str(tmp_path / name) for name in ("customers", "orders", "out"))).run(
        "synchronous"
    )
    assert result.counters["UNMATCHED_ORDERS"] == 1
    lines = "Ann\tpen\nAl\tpen\nAnn\tcup\nAl\tcup\n\ttea\n"
    assert (tmp_path / "out/part-r-00000").read_text() == lines


def test_pagerank_equals_the_power_iteration(run_example):
    links = [(0, 1), (0, 2), (1, 2), (2, 0), (3, 2), (2, 4)]
    follow = np.zeros((5, 5))
    for source, target in links:
        follow[target, source] = 1 / sum(other == source for other, _ in links)
    ranks = np.ones(5)
    for _ in range(pagerank.ROUNDS):
        ranks = 1 - pagerank.DAMPING + pagerank.DAMPING * follow @ ranks
    expected = [f"{page}\t{ranks[page]:.4f}" for page in np.argsort(-ranks, kind="stable")]

    text = "".join(f"{source} {target}\n" for source, target in links)
    assert run_example("pagerank", "links", files={"links": text}) == expected


def test_an_example_runs_as_a_module_on_its_own_cluster(tmp_path):
    (tmp_path / "in").write_text("b a b\n")
    command = [sys.executable, "-m", "mr_dask.examples.wordcount_batch", "in", "out"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert lines_in(tmp_path / "out") == ["a\t1", "b\t2"]
