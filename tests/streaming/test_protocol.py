"""What commands read and write, as Hadoop Streaming's manual and source define it."""

import gzip
import json
import re
from pathlib import Path

import dask
import pytest
from support.recordings import HADOOP

from mr_dask import Job
from mr_dask.formats import (
    IterableInputFormat,
    SequenceFileInputFormat,
    SequenceFileOutputFormat,
)
from mr_dask.testing import read_splits

WORDS = r"""#!/bin/sh
tr ' \t\f' '\n\n\n' | awk '$0 != "" { print $0 "\t" 1 }'
"""
TOTALS = r"""BEGIN { FS = "\t" }
NR > 1 && $1 != word "" { print word "\t" total; total = 0 }
{ word = $1; total += $2 }
END { print word "\t" total }
"""
ADDRESSES = b"11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.1.1\n11.14.2.2\n"
DOTTED_KEYS = (
    "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=4 "
    "-D map.output.key.field.separator=. -mapper cat "
)
COMPARATOR = (
    "-D mapreduce.job.output.key.comparator.class="
    "org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator "
)
PARTITIONER = "-partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner "
SPLIT_SIZE = "-D mapreduce.input.fileinputformat.split.maxsize"


@pytest.mark.parametrize("scheduler", ["--scheduler synchronous", "--workers 2"])
def test_word_count_gives_hadoops_parts(parts, scheduler):
    Path("words.sh").write_text(WORDS)
    Path("totals.awk").write_text(TOTALS)
    recording = HADOOP / "jobs/wordcount"
    with dask.config.set({"mr-dask.task-memory": "64KiB"}):
        found = parts(
            f"{SPLIT_SIZE}=16384 -files words.sh,totals.awk -mapper words.sh -numReduceTasks 3 "
            "-combiner 'awk -f totals.awk' -reducer 'awk -f totals.awk' -cmdenv LC_ALL=C",
            (recording / "input.txt").read_bytes(),
            scheduler=scheduler,
        )
    assert found == [part.read_bytes() for part in sorted(recording.glob("part-*"))]


def test_a_line_with_no_tab_is_a_key_with_an_empty_value(parts):
    found = parts("-mapper cat -reducer cat", b"b\na\t2\tx\n\na\t1\n")
    assert found == [b"\t\na\t2\tx\na\t1\nb\t\n"]


def test_bytes_that_are_not_utf8_pass_through_and_sort_as_bytes(parts):
    found = parts("-mapper cat -reducer cat", b"\xff\t\x92\n\xc3\xa9\t\0\nz\t1\n")
    assert found == [b"z\t1\n\xc3\xa9\t\0\n\xff\t\x92\n"]


def test_a_commands_lines_end_with_lf_cr_crlf_or_its_output(parts):
    Path("ends.sh").write_text(r"printf 'a\r'; sleep 0.05; printf '\nb\rc\nd'")
    assert parts("-file ends.sh -mapper ends.sh -reducer NONE") == [b"a\t\nb\t\nc\t\nd\t\n"]


@pytest.mark.parametrize("way", ["-reducer NONE", "-numReduceTasks 0", "-Dmapred.reduce.tasks=0"])
def test_with_no_reducers_each_map_writes_its_own_part_unsorted(parts, way):
    found = parts(f"-mapper cat -combiner false {way} {SPLIT_SIZE}=6", b"c\t1\nb\t2\na\t3\n")
    assert found == [b"c\t1\nb\t2\n", b"a\t3\n"]


def test_with_no_reducer_command_the_pairs_are_sorted(parts):
    assert parts("-mapper cat", b"b\t1\na\t2\n") == [b"a\t2\nb\t1\n"]


def test_the_number_of_maps_is_a_hint_for_the_split_size(parts):
    found = parts("-D mapreduce.job.maps=3 -mapper 'grep -c ^' -reducer NONE", b"abc\n" * 9)
    assert found == [b"4\t\n", b"3\t\n", b"2\t\n"]


def test_what_a_reducer_with_no_input_writes_is_dropped(parts):
    assert parts("-mapper cat -reducer 'sed $=' -numReduceTasks 1", b"") == [b""]
    Path("out").rename("first")
    assert sorted(parts("-mapper cat -reducer 'wc -l' -numReduceTasks 3"))[:2] == [b"", b""]


def test_each_separator_applies_where_hadoop_applies_it(parts):
    found = parts(
        "-inputformat KeyValueTextInputFormat -mapper cat -reducer cat "
        "-D key.value.separator.in.input.line=, -D stream.map.input.field.separator=: "
        "-D stream.map.output.field.separator=: -D stream.num.map.output.key.fields=2 "
        "-D stream.reduce.input.field.separator=+ -D stream.reduce.output.field.separator=- "
        "-D stream.num.reduce.output.key.fields=2 -D mapred.textoutputformat.separator=' = '",
        b"a,b:c-d-e-f\n",
    )
    assert found == [b"a:b+c-d = e-f\n"]


def test_the_manuals_partitioner_example_keeps_a_prefix_together(parts):
    found = parts(
        DOTTED_KEYS + PARTITIONER + "-D mapreduce.partition.keypartitioner.options=-k1,2 "
        "-D mapreduce.job.reduces=12 -reducer cat",
        ADDRESSES,
    )
    assert sorted(part.split() for part in found if part) == [
        [b"11.11.4.1"],
        [b"11.12.1.1", b"11.12.1.2"],
        [b"11.14.2.2", b"11.14.2.3"],
    ]


@pytest.mark.parametrize("steps", ["", "-reducer cat", "-combiner cat -reducer cat"])
def test_the_manuals_comparator_example_gives_its_order(parts, steps):
    options = "-D mapreduce.partition.keycomparator.options=-k2,2nr "
    [found] = parts(DOTTED_KEYS + COMPARATOR + options + steps, ADDRESSES)
    assert found.split() == [b"11.14.2.3", b"11.14.2.2", b"11.12.1.2", b"11.12.1.1", b"11.11.4.1"]


@pytest.mark.parametrize("partitioner", ["", PARTITIONER])
def test_a_comparator_changes_the_order_but_not_the_partitions(parts, partitioner):
    data = b"".join(b"%d\t%d\tx\n" % (number % 7, number) for number in range(200))
    line = (
        f"{partitioner} -D num.key.fields.for.partition=1 -D stream.num.map.output.key.fields=2 "
        "-D stream.num.reduce.output.key.fields=2 "
        f"-mapper cat -combiner cat -reducer cat -numReduceTasks 3 {SPLIT_SIZE}=900 "
    )
    plain = parts(line, data)
    Path("out").rename("plain")
    options = "-D mapred.text.key.comparator.options='-k1,1 -k2,2nr'"

    def order(line):
        group, number, _ = line.split()
        return group, -int(number)

    found = [part.splitlines() for part in parts(line + COMPARATOR + options, data)]
    assert found == [sorted(part.splitlines(), key=order) for part in plain]
    assert all(found)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-inputformat org.apache.hadoop.mapred.TextInputFormat", [b"a b\nc\n"]),
        ("-D stream.map.input.ignoreKey=false", [b"0:a b\n4:c\n"]),
        ("-inputformat org.apache.hadoop.mapred.KeyValueTextInputFormat", [b"a b:\nc:\n"]),
        ("-inputformat org.apache.hadoop.mapred.lib.NLineInputFormat", [b"0:a b\n", b"4:c\n"]),
        ("-inputformat CombineTextInputFormat", [b"0:a b\n4:c\n"]),
        ("-D textinputformat.record.delimiter=' '", [b"a\nb\nc\n\n"]),
    ],
)
def test_a_mapper_gets_the_keys_of_every_format_but_plain_text(parts, options, expected):
    found = parts(
        f"{options} -mapper cat -reducer NONE -D stream.map.input.field.separator=: "
        "-D mapred.textoutputformat.separator=",
        b"a b\nc\n",
    )
    assert found == expected


def test_hadoops_identity_classes_stand_for_no_command(parts):
    found = parts(
        "-inputformat KeyValueTextInputFormat -mapper org.apache.hadoop.mapred.lib.IdentityMapper "
        f"-reducer org.apache.hadoop.mapred.lib.IdentityReducer {COMPARATOR} "
        "-D mapreduce.partition.keycomparator.options=-n",
        b"10\ta\n9\tb\n",
    )
    assert found == [b"9\tb\n10\ta\n"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("SequenceFileInputFormat", b"7\tab\n"), ("SequenceFileAsTextInputFormat", b"7\t61 62\n")],
)
def test_a_sequence_file_is_printed_as_java_prints_it(parts, name, expected):
    Job(IterableInputFormat([(7, b"ab")]), output=SequenceFileOutputFormat("seq")).run(
        "synchronous"
    )
    assert parts(f"-inputformat {name} -mapper cat", source="-input seq") == [expected]


def test_a_sequence_file_is_written_with_text_keys_and_values(parts):
    [data] = parts(
        "-mapper cat -outputformat org.apache.hadoop.mapred.SequenceFileOutputFormat "
        "-D mapred.output.compress=true -D mapred.output.compression.type=BLOCK",
        "é\t1\n".encode(),
    )
    assert b"DefaultCodec" in data
    assert read_splits(SequenceFileInputFormat("out")) == [[("é", "1")]]


def test_input_and_output_may_be_compressed(parts):
    Path("in.gz").write_bytes(gzip.compress(b"b\t1\n"))
    [part] = parts(
        "-mapper cat -D mapreduce.output.fileoutputformat.compress=true -D mapreduce.output."
        "fileoutputformat.compress.codec=org.apache.hadoop.io.compress.GzipCodec",
        source="-input in.gz",
    )
    assert gzip.decompress(part) == b"b\t1\n"


@pytest.mark.parametrize(
    "source", ["-input x -input y", "-input x y", "-input x,y", "-input {x,y}", "--input x,{y,z}"]
)
def test_inputs_are_listed_in_each_of_hadoops_ways(parts, source):
    Path("x").write_text("1\n")
    Path("y").write_text("2\n")
    assert parts("-mapper cat", source=source) == [b"1\t\n2\t\n"]


def test_commands_see_the_task_and_the_settings_in_their_environment(parts):
    _, second = parts(
        "-mapper env -reducer NONE -D stream.map.output.field.separator== -D my.cut-off=3 "
        f"-D mapred.job.name=trial -cmdenv 'GREETING=a b=c' {SPLIT_SIZE}=4",
        b"abc\ndef\n",
    )
    seen = dict(line.partition("\t")[::2] for line in second.decode().splitlines())
    expected = {
        "GREETING": "a b=c",
        "my_cut_off": "3",
        "mapreduce_job_name": "trial",
        "mapreduce_job_reduces": "0",
        "mapreduce_task_ismap": "true",
        "mapreduce_task_partition": "1",
        "mapreduce_map_input_file": f"file:{Path.cwd()}/in",
        "map_input_file": f"file:{Path.cwd()}/in",
        "mapreduce_map_input_start": "4",
        "mapreduce_map_input_length": "4",
    }
    assert {name: seen.get(name) for name in expected} == expected
    assert re.fullmatch(r"attempt_\d+_0001_m_000001_0", seen["mapreduce_task_attempt_id"])


def test_reporter_lines_count_in_mappers_combiners_and_reducers(streaming):
    Path("count.sh").write_text(
        'while read line; do echo "$line"; echo "reporter:counter:Lines,$1,2" >&2; done\n'
        "printf 'reporter:counter:Lines,not a count\\nchatter\\n"
        "reporter:counter:Tasks,ended,1' >&2"
    )
    outcome = streaming(
        "-file count.sh -mapper 'count.sh read' -combiner 'count.sh combined' "
        "-reducer 'count.sh reduced' -verbose",
        b"a\nb\nc\n",
    )
    counters = json.loads(Path("out/_SUCCESS").read_text())["counters"]
    assert [counters[f"Lines.{step}"] for step in ("read", "combined", "reduced")] == [6, 6, 6]
    assert counters["Tasks.ended"] == 3
    assert "not a count\nchatter\n" in outcome.err
    assert "reporter:counter:Tasks" not in outcome.err
