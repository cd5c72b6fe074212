import gzip
import re
import shutil
import sys
from pathlib import Path

import dask
import pytest
from support.command import mr_dask

WORDS = """
class Words(MRJob):
    def mapper(self, _, line):
        for word in line.split():
            yield word, 1

    def reducer(self, word, counts):
        yield word, sum(counts)
"""
COUNTS = [b'"a"\t1', b'"b"\t2', b'"c"\t1']


def test_steps_files_modules_settings_and_counters_work_on_a_remote_cluster(run, cluster):
    for path in ("data/one", "folder/two", "packed/three", "given"):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(Path(path).name)
    shutil.make_archive("packed", "gztar", "packed")
    Path("mrjob_helpers").mkdir()
    Path("mrjob_helpers/texts.py").write_text("def read(path): return open(path).read()")
    text = """
    from mrjob_helpers.texts import read

    class Everything(MRJob):
        FILES, DIRS, ARCHIVES = ["data/one#first"], ["folder"], ["packed.tar.gz#open"]
        JOBCONF = {"my.setting": 4, "mapreduce.job.reduces": 3}
        OUTPUT_PROTOCOL = RawValueProtocol

        def configure_args(self):
            super().configure_args()
            self.add_file_arg("--extra")

        def steps(self):
            return [MRStep(mapper_raw=self.raw, reducer=self.count), MRStep(mapper=self.show)]

        def raw(self, path, uri):
            yield os.path.basename(uri), read(path).split()
            os.remove(path)

        def count(self, name, lists):
            self.increment_counter("Files", "read", 5)
            yield name, len(next(lists))

        def show(self, name, count):
            files = map(read, ["first", "folder/two", "open/three", self.options.extra])
            words = [name, str(count), *files, jobconf_from_env("my.setting"), os.environ["V"]]
            yield None, " ".join(words)
    """
    options = ["--output", "out.csv", "--", "--extra", "given", "--cmdenv", "V=set"]
    outcome = run(text, *options, scheduler=cluster.address)
    assert outcome.code == 0, outcome.err
    parts = sorted(part.read_text() for part in Path("out.csv").glob("part-*"))
    assert parts == ["", "", "in 4 one two three given 4 set\n"]
    assert re.search(r"Files\.read +5\n", outcome.err)
    assert Path("in").exists()


def test_values_that_python_calls_equal_keep_their_own_lines(lines):
    text = """
    class Equal(MRJob):
        def mapper(self, _, line):
            shared = []
            for value in (1, True, 1.0, "1", 1, shared, shared):
                yield "k", value
                shared.append(0)

        def combiner(self, key, values):
            for value in values:
                yield key, value

        def reducer(self, key, values):
            yield key, list(values)
    """
    five = "0, 0, 0, 0, 0"
    assert lines(text, data=b"x") == [
        f'"k"\t[1, true, 1.0, "1", 1, [{five}], [{five}, 0]]'.encode()
    ]


def test_a_reducer_may_change_the_values_that_it_is_given(lines):
    text = """
    class Changing(MRJob):
        def mapper(self, _, line):
            yield from [("k", [1])] * 2

        def reducer(self, key, values):
            yield key, [value.pop() for value in values]
    """
    assert lines(text, data=b"x") == [b'"k"\t[1, 1]']


def test_a_combiner_runs_again_whenever_memory_is_full(lines):
    text = """
    class Spilling(MRJob):
        SORT_VALUES = True

        def mapper(self, _, line):
            yield "k", int(line)

        def combiner_init(self):
            yield "runs", 1

        def combiner(self, key, values):
            assert (values := list(values)) == sorted(values)
            yield key, sum(values)

        def reducer(self, key, values):
            yield key, sum(values)
    """
    numbers = range(9999, 999, -1)
    with dask.config.set({"mr-dask.task-memory": "1MiB"}):
        total, runs = lines(text, data=b"".join(b"%d\n" % number for number in numbers))
    assert (total, runs) == (b'"k"\t%d' % sum(numbers), b'"runs"\t3')


def test_commands_and_filters_stand_in_any_role(lines):
    text = """
    class Commands(MRJob):
        INPUT_PROTOCOL = INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = RawProtocol

        def steps(self):
            return [
                MRStep(mapper_cmd="xargs -n1", combiner_cmd="uniq -c", reducer_cmd="tr -d ' '"),
                MRStep(
                    mapper=self.twice,
                    combiner_pre_filter="grep -v c",
                    combiner=self.count,
                    reducer_pre_filter="tr a-z A-Z",
                ),
            ]

        def twice(self, key, _):
            print(key)
            yield f"{key}\\n{key}", None

        def count(self, key, values):
            yield key, str(len(list(values)))
    """
    assert lines(text) == [b"1A\t3", b"2B\t3"]


def test_a_filter_that_cannot_run_fails_the_job(run):
    outcome = run(WORDS + "    def mapper_pre_filter(self): return 'no-such-filter'")
    assert outcome.code == 1
    assert "`no-such-filter` ended with status 127" in outcome.err


def test_a_job_may_bring_its_own_plumbing_protocol_and_pickles(lines):
    text = """
    class Point:
        x = 7

    class Numbered:
        count = 0

        def write(self, key, value):
            self.count += 1
            return b"%d %d" % (self.count, value)

        read = None

    class Own(MRJob):
        INTERNAL_PROTOCOL, OUTPUT_PROTOCOL = PickleProtocol, Numbered

        def _read_input(self):
            return (line for line in super()._read_input() if not line.startswith(b"a"))

        def steps(self):
            return [MRStep(mapper=self.points), MRStep(mapper=self.twice)]

        def points(self, _, line):
            yield None, Point()

        def twice(self, _, point):
            yield from [(None, point.x)] * 2
    """
    assert lines(text) == [b"1 7", b"2 7"]


def test_a_mapper_shows_progress_while_its_pipes_are_still(run):
    text = """
    import select

    class Slow(MRJob):
        def mapper_init(self):
            self.reports, writer = os.pipe()
            os.dup2(writer, 2)

        def mapper_raw(self, path, uri):
            while not select.select([self.reports], [], [], 0.05)[0]:
                yield None, None
            yield None, os.read(self.reports, 16).decode()
    """
    with dask.config.set({"mr-dask.task-timeout": "8s"}):
        assert run(text).out.endswith('"reporter:status:"\n')


def test_a_reducer_with_no_input_adds_no_lines(lines):
    text = """
    class Final(MRJob):
        def reducer_final(self):
            yield "done", 1
    """
    assert lines(text, "--reducers", 4, data=b"x") == [b'null\t"x"', b'"done"\t1']


def test_by_default_every_core_gets_a_split():
    Path("job.py").write_text("from mrjob.job import MRJob" + WORDS)
    Path("in").write_text("line\n" * 1000)
    plan = mr_dask("plan", "--job", "job.py", "--cores", 4, "--", "in")
    assert "4 splits" in plan.out


def test_mrjobs_own_option_names_the_output(run):
    assert run(WORDS, "--output-compression", "gzip", "--", "--output-dir", "out").code == 0
    assert gzip.decompress(Path("out/part-r-00000.gz").read_bytes()).splitlines() == COUNTS


def test_the_class_is_the_one_that_the_script_runs_or_that_is_named(run, lines):
    text = WORDS + "class Other(MRJob): pass\n"
    assert "several MRJob classes (Words, Other)" in run(text).err
    assert "Other has no steps" in mr_dask("run", "job.py:Other", "-i", "in").err
    assert lines(text + "if __name__ == '__main__':\n    Words.run()") == COUNTS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-- --odd", "unrecognized arguments: --odd"),
        ("-- --setup true", "--setup is not supported"),
        ("-- --files absent", "absent cannot be shipped"),
        ("-- -", "cannot read stdin"),
        ("--encoding cp1252", "--encoding does not apply to an MRJob"),
        ("-o out --output-format csv", "--output-format does not apply to an MRJob"),
        ("--reducers 0", "--reducers 0 does not suit"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_any_work(run, options, message):
    outcome = run(WORDS, *options.split())
    assert outcome.code == 2
    assert message in outcome.err


def test_settings_that_only_hadoop_obeys_get_a_warning(lines, caplog):
    assert lines(WORDS + "    JOBCONF = {'stream.num.map.output.key.fields': 2}") == COUNTS
    assert "change nothing: stream.num.map.output.key.fields" in caplog.text


def test_other_jobs_still_take_paths_after_two_dashes():
    Path("plain.py").write_text("def mapper(_, line): yield line, None")
    for name in ("a", "-b"):
        Path(name).write_text(name)
    outcome = mr_dask("run", "plain.py", "--scheduler", "synchronous", "-i", "a", "--", "-b")
    assert outcome.out == "-b\na\n"


def test_a_checkpoint_never_answers_for_an_edited_script_module_file_or_argument(run):
    text = """
    import mrjob_word

    class Kept(MRJob):
        FILES = ["side"]

        def configure_args(self):
            super().configure_args()
            self.add_passthru_arg("--word")

        def mapper(self, _, line):
            yield None, "%s" + mrjob_word.WORD + open("side").read() + self.options.word
    """

    def answer(words):
        script, module, side, argument = words
        Path("mrjob_word.py").write_text(f"WORD = {module!r}")
        Path("side").write_text(side)
        outcome = run(text % script, "--checkpoint", "kept", "--", "--word", argument, data=None)
        del sys.modules["mrjob_word"]
        assert outcome.out == f'null\t"{words}"\n', outcome.err
        return "REUSED_TASKS" in outcome.err

    Path("in").write_text("line")
    tries = ["aaaa", "aaaa", "baaa", "bbaa", "bbba", "bbbb"]
    assert list(map(answer, tries)) == [False, True, False, False, False, False]
