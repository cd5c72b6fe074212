"""The examples in the installed mrjob package, against mrjob's own runners."""

import gzip
import importlib
import io
import json
from pathlib import Path

import mrjob.examples
import pytest
from mrjob.job import MRJob
from support.command import mr_dask

EXAMPLES = Path(mrjob.examples.__file__).parent
POEMS = EXAMPLES / "docs-to-classify"
TEXT = (
    b'\xef\xbb\xbfThe quick fox\r\nthe dull\rdog\'s caf\xe9\n\n\tup the caf\xc3\xa9 "up" the dull'
)
SAME = {
    "count_lines_by_file": ["in.txt", "in.gz"],
    "count_lines_right": ["in.txt"],
    # Its answer is one line for each split, and neither runner cuts so small a gzip file.
    "count_lines_wrong": ["in.gz"],
    "grep": ["-e", "dull", "in.txt"],
    # It shuffles at random, so only a sample of everything is always the same.
    "log_sampler": ["--sample-size", "9", "in.txt"],
    "most_used_word": ["in.txt"],
    "next_word_stats": ["in.txt"],
    "phone_to_url": ["in.wet.gz"],
    "text_classifier": [
        "--min-df",
        "1",
        *sorted(POEMS.glob("the_*.txt")),
        POEMS / "twinkletoes-milne.txt",
    ],
    "wc": ["in.txt"],
    "word_freq_count": ["in.txt"],
    "words_containing_u_freq_count": ["in.txt"],
}
# The inline runner refuses to run commands.
LOCAL = {"grep", "words_containing_u_freq_count"}
REFUSED = {
    "jar_step_example": "Step 1 of MRJarStepExample is a JarStep",
    "nick_nack": "nicknack.MultipleValueOutputFormat",
    "nick_nack_input_format": "nicknack.ManifestTextInputFormat",
    "spark_most_used_word": "is a SparkStep",
    "spark_wordcount": "is a SparkStep",
    "spark_wordcount_script": "is a SparkScriptStep",
    "sparkaboom": "is a SparkStep",
}


@pytest.fixture(autouse=True)
def inputs(own_folder):
    from warcio.warcwriter import WARCWriter

    Path("in.txt").write_bytes(TEXT)
    Path("in.gz").write_bytes(gzip.compress(TEXT))
    Path("empty").touch()
    with open("in.wet.gz", "wb") as file:
        writer = WARCWriter(file)
        for page, text in enumerate([b"612-555-0100", b"612-555-0100 or 415 555 0199"]):
            url, kind = f"http://{page}.example/", "text/plain"
            writer.write_record(
                writer.create_warc_record(
                    url, "conversion", io.BytesIO(text), warc_content_type=kind
                )
            )


def ours(name, *arguments):
    options = ("--scheduler", "synchronous", "--max-attempts", 1, "--block-size", "1MiB")
    return mr_dask("run", EXAMPLES / f"mr_{name}.py", *options, "--", *arguments)


def theirs(name, *arguments):
    module = importlib.import_module(f"mrjob.examples.mr_{name}")
    [kind] = [kind for kind in MRJob.__subclasses__() if kind.__module__ == module.__name__]
    options = ["--no-conf", "--num-cores=1", "-r", "local" if name in LOCAL else "inline"]
    with kind([*options, "--no-bootstrap-mrjob", *map(str, arguments)]).make_runner() as runner:
        runner.run()
        return b"".join(runner.cat_output())


def sorted_json(line):
    return json.dumps([json.loads(field) for field in line.split(b"\t") if field], sort_keys=True)


def test_every_example_is_accounted_for():
    assert {path.stem[3:] for path in EXAMPLES.glob("mr_*.py")} == {*SAME, *REFUSED, "boom"}


@pytest.mark.parametrize("name", SAME)
def test_an_example_gives_mrjobs_lines(name):
    arguments = [Path(it).resolve() if Path(it).exists() else it for it in SAME[name]]
    outcome, expected = ours(name, *arguments), theirs(name, *arguments)
    assert outcome.code == 0, outcome.err
    assert expected
    # That one fills its dicts from a set, whose order differs from process to process.
    parse = sorted_json if name == "text_classifier" else bytes
    found, wanted = (sorted(map(parse, it.split(b"\n"))) for it in (outcome.out_bytes, expected))
    assert found == wanted


def test_a_file_argument_may_have_the_name_of_another_file():
    Path("stop_words.txt").write_text("dull\n")
    arguments = "most_used_word", "--stop-words-file", "stop_words.txt", "in.txt"
    assert ours(*arguments).out_bytes == theirs(*arguments) == b'"the"\n'


def test_an_empty_file_still_has_a_mapper():
    assert ours("count_lines_right", "empty").out_bytes == theirs("count_lines_right", "empty")


def test_the_example_that_fails_shows_its_own_traceback():
    outcome = ours("boom", "in.txt")
    assert outcome.code == 1
    for text in ("The mapper of step 1 of MRBoom", "in mapper_init", "Exception: BOOM", "in.txt"):
        assert text in outcome.err


@pytest.mark.parametrize("name", REFUSED)
def test_an_example_that_needs_spark_or_a_jar_is_refused_by_name(name):
    outcome = ours(name, "in.txt")
    assert outcome.code == 2
    assert REFUSED[name] in outcome.err
