import json
import math
import random
import runpy
import sys
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import combinations
from pathlib import Path
from statistics import fmean

import pytest

from mr_dask import Job
from mr_dask.examples import corpus, sessions


def rows_in(folder):
    return [json.loads(line) for part in folder.glob("part-*") for line in part.open()]


def by_id(documents):
    return sorted(documents, key=lambda document: document["id"])


def make_corpus():
    draw = random.Random(0)

    def words(count):
        return [f"w{draw.randrange(10**6)}" for _ in range(count)]

    texts = [" ".join(words(draw.randrange(5, 60))) for _ in range(30)]
    texts += [f" {text.upper()}" for text in texts[:8]]
    # Each overlaps the next by 95 %, and the ends share nothing, so it takes several rounds.
    long = words(200)
    texts += [" ".join(long[start : start + 100]) for start in range(0, 101, 4)]
    draw.shuffle(texts)
    return [{"id": id, "text": text} for id, text in enumerate(texts)]


def verdicts_of(documents):
    """By the true overlap of shingles, which here is either near 1 or joined by a chain that is."""
    verdicts, shingles, seen = {}, {}, set()
    for document in documents:
        words, id = tuple(document["text"].lower().split()), document["id"]
        verdicts[id] = "short" if len(words) < 20 else "copy" if words in seen else "kept"
        seen.add(words)
        if verdicts[id] == "kept":
            shingles[id] = {words[at : at + 5] for at in range(len(words) - 4)}
    groups = {id: {id} for id in shingles}
    for (a, of_a), (b, of_b) in combinations(shingles.items(), 2):
        if len(of_a & of_b) > 0.9 * len(of_a | of_b):
            merged = groups[a] | groups[b]
            groups |= dict.fromkeys(merged, merged)
    return verdicts | {id: "near copy" for id, group in groups.items() if id != min(group)}


def test_the_corpus_is_sorted_out_as_by_a_plain_loop(tmp_path, monkeypatch):
    documents, results, run = make_corpus(), [], Job.run
    (tmp_path / "in").write_text("".join(f"{json.dumps(each)}\n" for each in documents))

    def run_here(job, _, checkpoint):
        results.append(run(job, "synchronous", checkpoint=checkpoint))
        return results[-1]

    monkeypatch.setattr(Job, "run", run_here)
    monkeypatch.setattr(sys, "argv", ["corpus", str(tmp_path / "in"), str(tmp_path / "out")])
    runpy.run_path(corpus.__file__, run_name="__main__")

    verdicts, words = verdicts_of(documents), defaultdict(list)
    kept = [each for each in documents if verdicts[each["id"]] == "kept"]
    removed = [each | {"reason": verdicts[each["id"]]} for each in documents if each not in kept]
    assert by_id(rows_in(tmp_path / "out/kept")) == kept
    assert by_id(rows_in(tmp_path / "out/removed")) == removed
    for each in documents:
        words[verdicts[each["id"]]].append(len(each["text"].split()))
    assert len(words) == 4
    assert rows_in(tmp_path / "out/statistics") == [
        {
            "key": verdict,
            "documents": len(counts),
            "words": sum(counts),
            "mean_words": fmean(counts),
        }
        for verdict, counts in sorted(words.items())
    ]
    assert len(results) > 3
    for later in results[1:]:
        [minhash] = [stage for stage in later.stages if stage.name == "minhash"]
        [hashing] = [task for task in later.stages[0].tasks if task.kind == "reduce"]
        assert minhash.counters["MAP_OUTPUT_RECORDS"]
        assert hashing.counters["REUSED_TASKS"] == 1


@pytest.fixture
def log_and_users(tmp_path):
    draw, start = random.Random(0), datetime(2026, 3, 1)
    events = [
        (f"u{draw.randrange(12)}", start + timedelta(seconds=draw.randrange(3 * 86_400)))
        for _ in range(1500)
    ]
    countries = {f"u{n}": "ABC"[n % 3] for n in range(3, 15)}
    (tmp_path / "log").write_text("user,time\n" + "".join(f"{u},{t}\n" for u, t in events))
    (tmp_path / "users").write_text(
        "id,country\n" + "".join(f"{u},{c}\n" for u, c in countries.items())
    )
    return events, countries, [str(tmp_path / "log"), str(tmp_path / "users")]


def test_each_days_sessions_are_those_of_a_plain_loop(log_and_users):
    events, countries, paths = log_and_users
    spans, days = [], defaultdict(list)
    for user, time in sorted(events):
        if spans and spans[-1][0] == user and time - spans[-1][2] <= timedelta(minutes=30):
            spans[-1][2] = time
        else:
            spans.append([user, time, time])
    for user, start, end in spans:
        seconds = (end - start).total_seconds()
        days[start.date()].append(
            {"user": user, "country": countries.get(user), "seconds": seconds}
        )

    result = sessions.daily_sessions(*paths).run("synchronous")
    rows = result.to_pandas().to_dict("records")
    assert [row.pop("key") for row in rows] == sorted(days)
    for row, (_, found) in zip(rows, sorted(days.items()), strict=True):
        seconds = sorted(each["seconds"] for each in found)
        for share, estimate in zip([0.5, 0.99], row.pop("median_and_p99"), strict=True):
            rank = share * (len(seconds) - 1)
            assert 0.99 * seconds[math.floor(rank)] <= estimate <= 1.01 * seconds[math.ceil(rank)]
        assert row == {
            "sessions": len(found),
            "users": len({each["user"] for each in found}),
            "countries": 3,
            "mean_seconds": fmean(seconds),
            "longest": sorted(found, key=lambda each: -each["seconds"])[:10],
        }
    unknown = sum(user not in countries for user, _, _ in spans)
    assert result.total_counters == {"SESSIONS_OF_UNKNOWN_USERS": unknown}


def test_the_sessions_example_prints_a_line_for_each_day(log_and_users, monkeypatch, capsys):
    run = Job.run
    monkeypatch.setattr(Job, "run", lambda job: run(job, "synchronous"))
    monkeypatch.setattr(sys, "argv", ["sessions", *log_and_users[2]])
    runpy.run_path(sessions.__file__, run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["day", "2026-03-01", "2026-03-02", "2026-03-03"]


@pytest.mark.parametrize("example", [corpus, sessions])
def test_a_whole_pipeline_takes_under_a_hundred_lines(example):
    assert len(Path(example.__file__).read_text().splitlines()) < 100
