import gzip
import json
import os
from pathlib import Path

import pytest
from support.command import mr_dask
from support.pages import MARKUP, Page, as_a_browser_sees

pytestmark = pytest.mark.compatibility

TEXT = "the cat\nthe dog\na cow\n"
COUNTS = "a\t1\ncat\t1\ncow\t1\ndog\t1\nthe\t2\n"

WHOLE_JOB = """
from mr_dask import Job, Sum
from mr_dask.formats import TextInputFormat, TextOutputFormat

def first_words(offset, line):
    yield line.split()[0], 1

job = Job(TextInputFormat("in.txt"), first_words, Sum(), TextOutputFormat("own", separator="="))
total = Job(Job(job.input, first_words, Sum()), lambda word, count: [("all", count)], Sum())

if __name__ == "__main__":
    raise SystemExit("The command must not run this.")
"""


@pytest.fixture(autouse=True)
def _text(_in_an_empty_folder):
    Path("in.txt").write_text(TEXT)


def run(line, *more):
    return mr_dask("run", *line.split(), *more, "--scheduler", "synchronous")


def printed(line, *more):
    outcome = run(line, *more)
    assert outcome.code == 0, outcome.err
    return outcome.out


def test_results_go_to_stdout_and_the_summary_to_stderr():
    outcome = run("wordcount --input in.txt --block-size 8")
    assert (outcome.code, outcome.out) == (0, COUNTS)
    summary = " ".join(outcome.err.split())
    for expected in ("wordcount finished in", "22 B at", "3 maps", "MAP_INPUT_RECORDS 3"):
        assert expected in summary
    assert run("wordcount -i in.txt --quiet").err == ""


def test_an_output_is_replaced_only_when_asked():
    outcome = run("wordcount -i in.txt -o out --reducers 2")
    assert outcome.out == ""
    assert "2 files in" in outcome.err
    refused = run("sort -i in.txt -o out")
    assert refused.code == 1
    assert "--overwrite" in refused.err
    printed("sort -i in.txt -o out --overwrite")
    assert sorted(os.listdir("out")) == ["_SUCCESS", "part-r-00000"]


def test_sort_orders_lines_across_parts_and_grep_keeps_input_order():
    assert printed("sort -i in.txt --reducers 3") == "a cow\nthe cat\nthe dog\n"
    assert printed("grep -i in.txt -e c[ao] --block-size 8") == "the cat\na cow\n"


def test_a_glob_that_the_shell_expanded_is_all_input():
    Path("more.txt").write_text("the\n")
    assert "the\t3\n" in printed("wordcount --input in.txt more.txt")


def test_the_built_in_jobs_take_rows_pairs_and_bytes():
    Path("t.csv").write_text("name,pet\nann,big cat\nbo,dog\n")
    Path("pairs.txt").write_text("b:1\na:2\n")
    Path("old.txt").write_bytes(b"it\x92s\nno\n")
    assert "big\t1\n" in printed("wordcount -i t.csv --input-format csv")
    row = json.loads(printed("grep -e dog -i t.csv --input-format csv"))
    assert row == {"name": "bo", "pet": "dog"}
    assert printed("sort -i pairs.txt --input-format keyvalue --separator :") == "a\t2\nb\t1\n"
    assert run("grep -e it -i old.txt --encoding none").out_bytes == b"it\x92s\n"


def test_a_suffix_chooses_a_format_that_is_never_text():
    printed("wordcount -i in.txt -o out --output-format parquet")
    assert json.loads(printed("grep -e the -i out/*.parquet")) == {"key": "the", "value": 2}


def test_one_run_reads_the_folder_that_another_wrote():
    printed("wordcount -i in.txt -o out --output-format parquet")
    assert json.loads(printed("grep -e the -i out")) == {"key": "the", "value": 2}
    assert "--input-format" in run("grep -e the -i out in.txt").err


def test_an_outputs_suffix_chooses_its_format_unless_one_is_named():
    printed("wordcount -i in.txt -o a.parquet")
    printed("wordcount -i in.txt -o b.parquet --output-format text")
    assert Path("a.parquet/part-r-00000.parquet").exists()
    assert printed("sort -i b.parquet") == COUNTS


def test_gzip_under_another_name_is_read_or_recognised():
    for name in ("words.dz", "words.dat"):
        Path(name).write_bytes(gzip.compress(TEXT.encode()))
    assert printed("wordcount -i words.dz") == COUNTS
    assert "--compression gzip" in run("wordcount -i words.dat").err


def test_a_small_size_without_a_unit_is_warned_of():
    assert "64 is 64 bytes" in run("wordcount -i in.txt --block-size 64").err
    assert "Warning" not in run("wordcount -i in.txt --block-size 64B").err


def test_a_script_that_runs_its_job_is_refused_before_it_writes():
    Path("job.py").write_text(f"{WHOLE_JOB}\njob.run('synchronous')")
    for outcome in (run("job.py"), mr_dask("plan", "--job", "job.py")):
        assert outcome.code == 2
        assert "__main__" in outcome.err
    assert not Path("own").exists()


def test_an_imported_reduce_is_no_misnamed_reducer():
    Path("job.py").write_text("from functools import reduce\ndef mapper(k, v): yield k, None")
    assert printed("job.py -i in.txt") == "0\n8\n16\n"


def test_delimiters_take_escapes():
    Path("paragraphs").write_text("b\nc\n\na")
    assert printed(r"sort -i paragraphs --delimiter \n\n") == "a\nb\nc\n"


def test_bytes_that_do_not_decode_have_remedies_that_work():
    Path("old.txt").write_bytes(b"ok\nit\x92s\n")
    outcome = run("sort -i old.txt -o out")
    assert outcome.code == 1
    for expected in ("old.txt, byte 5", "--encoding", "--errors"):
        assert expected in outcome.err
    assert not Path("out").exists()
    assert printed("sort -i old.txt --encoding cp1252") == "it\u2019s\nok\n"
    assert printed("sort -i old.txt --errors replace") == "it\ufffds\nok\n"
    assert printed("sort -i old.txt --max-bad-records 1") == "ok\n"


def test_a_file_of_functions_is_a_job():
    Path("stop.txt").write_text("the")
    Path("job.py").write_text(
        "from pathlib import Path\nfrom mr_dask import task_context\n"
        "def mapper(offset, line):\n"
        "    stop = Path(task_context().file('stop.txt')).read_text()\n"
        "    return [(len(word), word) for word in line.split() if word != stop]\n"
        "def reducer(length, words):\n    yield length, list(words)\n"
    )
    assert printed("job.py -i in.txt --file stop.txt") == '1\t["a"]\n3\t["cat","dog","cow"]\n'


def test_a_whole_job_runs_as_written_or_as_the_options_change_it():
    Path("job.py").write_text(WHOLE_JOB)
    Path("old.txt").write_bytes(b"caf\xe9 x\n")
    printed("job.py")
    assert mr_dask("cat", "own").out == "a=1\nthe=2\n"
    printed("job.py -i old.txt --encoding latin-1 -o other --output-compression gzip --reducers 1")
    assert mr_dask("cat", "other/part-r-00000.gz").out == "café=1\n"
    printed("job.py --overwrite --output-format csv")
    assert mr_dask("cat", "own").out.split() == ["key,value", "a,1", "the,2"]


def test_options_reach_the_first_job_of_a_chain():
    Path("job.py").write_text(WHOLE_JOB)
    Path("other.txt").write_text("x\n" * 5)
    assert printed("job.py:total") == "all\t3\n"
    assert printed("job.py:total -i other.txt --block-size 4") == "all\t5\n"


def test_bad_records_are_allowed_throughout_a_chain_whose_shared_job_still_runs_once():
    Path("job.py").write_text(
        WHOLE_JOB + "from mr_dask.formats import MultipleInputs\n"
        "twice = Job(MultipleInputs([(total, None), (total, None)]), reducer=Sum())\n"
    )
    Path("in.txt").write_bytes(b"a\n\x92\nb\n")
    done = mr_dask("run", "job.py:twice", "--max-bad-records", "1", "--scheduler", "synchronous")
    assert done.out == "all\t4\n"
    assert "1 bad record\n" in done.err


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("wordcount -i missing.txt", 1, "missing.txt"),
        ("wordcount -i *.log", 1, "*.log"),
        ("wordcount -i in.txt --block-size lots", 2, "'lots'"),
        ("wordcount -i in.txt --block-size 0", 2, "'0'"),
        ("wordcount -i in.txt --encoding klingon", 2, "klingon"),
        ("wordcount -i in.txt --output-compression rar", 2, "rar"),
        ("wordcount -i in.txt --columns a", 2, "--columns does not apply"),
        ("wordcount -i in.txt --escape-formulas", 2, "--escape-formulas does not apply"),
        ("wordcount -i in.txt --input-format fixed", 2, "--record-length"),
        ("wordcount -i in.txt --delimiter \\", 2, "escape"),
        ("wordcount -i in.txt --storage-option secret", 2, "NAME=VALUE"),
        ("wordcount -i in.txt --pattern x", 2, "only to grep"),
        ("wordcount -i in.txt --workers 2", 2, "only one"),
        ("wordcount -i in.txt --report in.txt", 2, ".html"),
        ("wordcount", 2, "--input"),
        ("wordcount in.txt", 2, "--input"),
        ("grep -i in.txt", 2, "--pattern"),
        ("grep -i in.txt -e (", 2, "regular expression"),
        ("count -i in.txt", 2, "no job called 'count'"),
        ("missing.py -i in.txt", 2, "no such file"),
    ],
)
def test_bad_input_gets_a_short_message_and_leaves_nothing(line, code, message):
    outcome = run(line, "-o", "out")
    assert (outcome.code, outcome.out) == (code, "")
    assert message in outcome.err
    assert len(outcome.err.splitlines()) <= 3
    assert os.listdir() == ["in.txt"]


@pytest.mark.parametrize(
    ("source", "code", "message"),
    [
        ("def mapper(key, line): yield 'ab'", 1, "'ab'"),
        ("def mapper(key, line): yield [line], 1", 1, "tuple"),
        ("def mapper(key, line) pass", 2, "SyntaxError"),
        ("import no_such_module", 2, 'job.py", line 1'),
        ("raise SystemExit(0)", 2, "__main__"),
        ("map = 1", 2, "defines no job"),
        ("def mapper(line): pass", 2, "cannot be mapper(line)"),
        ("def mapper(k, v): pass\ndef reduce(k, v): pass", 2, "Rename it to reducer"),
        ("def reducer(key, values): yield key, len(values)", 1, "list(values)"),
        ("import mr_dask\nmr_dask.Job('in.txt')", 2, "job.py, line 2: The job's input"),
    ],
)
def test_a_faulty_job_file_is_explained(source, code, message):
    Path("job.py").write_text(source)
    outcome = run("job.py -i in.txt -o out")
    assert outcome.code == code
    assert message in outcome.err
    assert "mr_dask/" not in outcome.err
    assert not Path("out").exists()


def test_a_failing_mapper_shows_its_own_traceback_and_gets_a_report():
    Path("job.py").write_text(
        "def mapper(offset, line):\n    if 'dog' in line: raise ValueError('[/red]\\x1b[2J')\n"
    )
    outcome = run("job.py -i in.txt --report run.html")
    assert outcome.code == 1
    for shown in (outcome.err, Page(Path("run.html").read_text()).text):
        assert 'job.py", line 2, in mapper' in shown
        assert "in.txt, byte 8" in shown
        assert r"ValueError: [/red]\x1b[2J" in shown
        assert "mr_dask/" not in shown


def test_markup_in_keys_and_file_names_stays_text_in_the_report():
    name = "<img src=x onerror=document.body.remove()>.txt"
    Path(name).write_text(f"{MARKUP}\n" * 3)
    printed("wordcount --report run.html -i", name)
    page = Page(as_a_browser_sees(Path("run.html").resolve()))
    assert not page.tags & {"script", "img"}
    assert name in page.text
    assert "</script>" in page.text
    assert "Counted after the combiner" in page.text


def test_the_report_names_a_key_that_would_skew_a_larger_run():
    Path("in.txt").write_text("hot\n" * 20_000 + "a\nb\nc\nd\n")
    Path("job.py").write_text(
        "def mapper(offset, line): yield line, offset\n"
        "def reducer(line, offsets): yield line, max(offsets)\n"
    )
    printed("job.py -i in.txt --reducers 3 --report run.html")
    text = Page(Path("run.html").read_text()).text
    assert "Skew" in text
    assert "'hot' alone has 20,000 values" in text


@pytest.mark.parametrize("paths", ["-i missing.txt", "-i in.txt -o in.txt"])
def test_bad_paths_are_refused_before_the_workers_start(paths, monkeypatch):
    monkeypatch.setattr(
        "mr_dask.cluster.client.local.LocalCluster", lambda **_: pytest.fail("started")
    )
    outcome = mr_dask("run", "wordcount", *paths.split(), "--workers", "2")
    assert outcome.code == 1
    assert ".txt" in outcome.err


def test_a_run_gets_the_workers_asked_for(monkeypatch):
    def refuse(n_workers, **_):
        raise OSError(f"{n_workers} workers")

    monkeypatch.setattr("mr_dask.cluster.client.local.LocalCluster", refuse)
    assert "7 workers" in mr_dask("run", "wordcount", "-i", "in.txt", "--workers", "7").err
