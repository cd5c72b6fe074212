import re
from pathlib import Path

import dask
import pytest
from support.command import mr_dask

from mr_dask.core.settings import load_settings
from mr_dask.streaming.arguments import OwnOptions, parse_arguments
from mr_dask.streaming.job import streaming_job


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-D mapred.output.value.groupfn.class=X", "-D mapred.output.value.groupfn.class"),
        ("-D mapreduce.map.skip.maxrecords=5", "-D mapreduce.map.skip.maxrecords"),
        ("-D stream.map.input=typedbytes", "stream.map.input=typedbytes is not supported"),
        ("-io rawbytes", "-io rawbytes is not supported"),
        ("-inputreader StreamXmlRecordReader", "begin mark is missing"),
        ("-inputreader Mine,begin=a,end=b", "-inputreader Mine is not supported"),
        ("-inputreader StreamXmlRecordReader,begin=(,end=b,slowmatch=true", "cannot be '('"),
        ("-inputreader StreamXmlRecordReader,begin=a,end=b,odd=1", "stream.recordreader.odd"),
        ("-inputreader StreamXmlRecordReader -inputformat TextInputFormat", "would ignore"),
        ("-conf absent.xml", "absent.xml cannot be read"),
        ("-conf in", "in cannot be read"),
        ("--input-format sequence", "-inputformat SequenceFileInputFormat"),
        ("-libjars a.jar", "-libjars is not supported"),
        ("-inputformat com.example.TextInputFormat", "com.example.TextInputFormat is not"),
        ("-outputformat MultipleTextOutputFormat", "MultipleTextOutputFormat is not"),
        ("-partitioner TotalOrderPartitioner", "TotalOrderPartitioner is not"),
        ("-D mapred.output.key.comparator.class=Mine", "Mine is not supported"),
        ("-D mapred.output.compress=true -D mapred.output.compression.codec=LzoCodec", "LzoCodec"),
        ("-reducer org.apache.hadoop.mapred.lib.LongSumReducer", "LongSumReducer is not"),
        ("-numReduceTasks many", "cannot be 'many'"),
        ("-D mapred.output.compress=yes", "cannot be 'yes'"),
        ("-D mapred.max.split.size=-1", "cannot be '-1'"),
        ("-D stream.num.map.output.key.fields=0", "cannot be '0'"),
        ("-D stream.map.output.field.separator=", "cannot be ''"),
        ("-D loose", "-D NAME=VALUE"),
        ("-mapper cat -mapper cat", "-mapper is given twice"),
        ("-mapper -reducer cat", "-mapper lacks its value"),
        ("-mapper ''", "-mapper is empty"),
        ("-maper cat", "There is no option -maper"),
        ("-file absent.py", "absent.py cannot be shipped"),
        ("-files in#../up", "cannot be shipped as '../up'"),
        ("-files in,.#in", "would both be shipped as in"),
        ("-archives in", "cannot be unpacked"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_before_any_work(streaming, line, message):
    outcome = streaming(line)
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("out").exists()


def test_a_refused_settings_value_is_not_shown(streaming):
    outcome = streaming("-D fs.azure.account.key=hunter2")
    assert "fs.azure.account.key" in outcome.err
    assert "hunter2" not in outcome.err


def test_settings_that_only_tune_hadoop_are_accepted(parts):
    tuning = [
        "mapreduce.map.memory.mb=4096",
        "mapreduce.job.loglevel=INFO",
        "mapred.child.java.opts=-Xmx1g",
        "mapreduce.job.queuename=nightly",
        "mapreduce.task.io.sort.mb=256",
        "mapreduce.map.output.compress=true",
        "mapreduce.map.output.compress.codec=com.hadoop.compression.lzo.LzoCodec",
        "mapreduce.job.reduce.slowstart.completedmaps=0.9",
        "yarn.app.mapreduce.am.resource.mb=2048",
        "mapreduce.input.lineinputformat.linespermap=2",
    ]
    assert parts("-mapper cat -jobconf " + " -D ".join(tuning)) == [b"a\t\n"]


def test_settings_for_attempts_reach_the_job():
    line = (
        "-input in -output out -D mapreduce.reduce.maxattempts=2 -D mapreduce.map.speculative=true "
        "-D mapred.task.timeout=1500"
    )
    with streaming_job(parse_arguments(line.split())) as job:
        assert (job.max_attempts, job.speculative, load_settings().task_timeout) == (2, True, 1.5)
    assert dask.config.get("mr-dask.task-timeout", None) is None


def test_the_output_is_required():
    outcome = mr_dask("streaming", "-input", "in")
    assert outcome.code == 2
    assert "-output is missing" in outcome.err


@pytest.mark.parametrize("words", [[], ["-help"], ["--help"]])
def test_the_help_lists_hadoops_options_and_ours(words):
    shown = mr_dask("streaming", *words).out
    assert "-numReduceTasks" in shown
    assert "--scheduler" in shown


@pytest.mark.parametrize("option", ["-input", "-files", "-archives"])
@pytest.mark.parametrize("url", ["{http}/missing?sig=a,hush,,b", "ftp://me:hush,hush@{ftp}/a"])
def test_a_comma_in_a_urls_secret_does_not_bring_it_to_light(streaming, http, ftp, option, url):
    url = url.format(http=http.url, ftp=ftp.url.partition("@")[2])
    outcome = streaming(f"-mapper cat {option} {url}")
    assert outcome.code != 0
    assert "127.0.0.1" in outcome.err
    assert "hush" not in outcome.out + outcome.err


def test_commas_part_signed_urls_from_each_other_and_from_local_files(parts, http):
    (http.root / "signed").write_text("b\n")
    (http.root / "other").write_text("c\n")
    source = f"-input {http.url}/signed?sig=x,y,{http.url}/other?sig=z,in"
    assert parts("-mapper cat", source=source) == [b"a\t\nb\t\nc\t\n"]


def test_a_flag_passes_unknown_settings_to_the_commands(streaming, parts):
    line = "-D mapreduce.odd=7 -mapper 'printenv mapreduce_odd'"
    assert "--allow-any-setting" in streaming(line).err
    assert parts(f"{line} --allow-any-setting") == [b"7\t\n"]


def test_the_options_that_a_summary_advises_work(parts):
    data = b"".join(b"%d\n" % number for number in range(1000))
    assert len(parts("-reducer NONE -mapper cat --max-split-size 2KiB", data)) == 2
    assert len(parts("-numReduceTasks 2 --reducers 3 --overwrite --speculative", data)) == 3
    line = ["-input", "in", "-output", "out", "-D", "mapreduce.job.maps=1"]
    with streaming_job(
        parse_arguments(line), OwnOptions(reading={"max_split_size": "auto"})
    ) as job:
        assert len(job.plan(4).splits) == 4
    auto = parts("-mapper cat -reducer 'wc -l' --max-split-size auto --overwrite --no-divide", data)
    assert auto == [b"1000\t\n"]


def test_small_files_in_subfolders_can_share_a_split(parts):
    for name in ("a", "deep/b"):
        Path("many", name).parent.mkdir(exist_ok=True)
        Path("many", name).write_text("line\n")
    line = "-mapper cat -reducer NONE --combine --recursive --max-split-size 1MiB"
    assert parts(line, source="-input many") == [b"line\t\nline\t\n"]


def write_conf(path, *properties):
    elements = [
        f"<property><name>{name}</name><value>{value}</value><final>{final}</final></property>"
        for name, value, final in properties
    ]
    Path(path).write_text(
        f"<?xml version='1.0'?><configuration>{''.join(elements)}</configuration>"
    )


def test_conf_files_yield_to_later_ones_unless_final_and_always_to_d(parts, monkeypatch):
    monkeypatch.setenv("PLACE", "here")
    first = [("a", "1", "true"), ("b", "1", ""), ("c", "1", "true"), ("mapred.reduce.tasks", 2, "")]
    write_conf("1.xml", *first, ("d", "${c}&amp;${env.PLACE}${env.ABSENT:-!}${no}", ""))
    write_conf("2.xml", ("a", "2", ""), ("b", "2", ""))
    written = parts("-D c=3 -conf 1.xml -conf 2.xml -mapper 'sh -c \"echo $a $b $c $d\"'")
    assert sorted(written) == [b"", b"1 2 3 3&here!${no}\t\n"]


@pytest.mark.parametrize(
    ("name", "message"), [("a", "names? itself"), ("fs.defaultFS", "-D fs.defaultFS")]
)
def test_a_conf_file_that_cannot_be_honoured_is_refused(streaming, name, message):
    write_conf("bad.xml", (name, "${a}${a}", ""))
    outcome = streaming("-conf bad.xml")
    assert outcome.code == 2
    assert re.search(message, outcome.err)
