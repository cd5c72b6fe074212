"""Apache Hadoop's own readers, run on what we write."""

import json
import os
import random
import shutil
import subprocess
from itertools import chain
from pathlib import Path

import pytest
from support.outputs import write_parts
from support.requirements import JARS, require

from mr_dask.formats import SequenceFileOutputFormat, TextOutputFormat

READER = Path(__file__).parents[1] / "support" / "HadoopReader.java"
SPLIT_SIZE = 150_000

# Hadoop reads zstd only with its native library, and has no xz.
CODECS = ["deflate", "gzip", "bz2", "snappy", "lz4"]
TEXT_CODECS = ["deflate", "gzip", "bz2", "snappy", "lz4-hadoop"]
# Noise grows when it is compressed, which Hadoop's buffers have to hold.
NOISE = random.Random(0).randbytes(1_100_000)
SMALL = [(f"clé {n}", NOISE[: n * 20]) for n in range(10)]
LARGE = [*SMALL, ("", NOISE), *SMALL]
LINES = [(n, NOISE[n : n + 40].hex()) for n in range(5000)]
WRITABLES = {
    "Text": ["", "é🌍", "x" * 300],
    "BytesWritable": [b"", b"\xff\0"],
    "ByteWritable": [-128, 127],
    "ShortWritable": [-(2**15), 2**15 - 1],
    "IntWritable": [-(2**31), 2**31 - 1],
    "LongWritable": [-(2**63), 2**63 - 1],
    "VIntWritable": [-(2**31), -113, -112, 127, 128, 2**31 - 1],
    "VLongWritable": [-(2**63), -257, -256, 0, 255, 256, 2**63 - 1],
    "FloatWritable": [0.5, -float("inf")],
    "DoubleWritable": [0.1, 1e300],
    "BooleanWritable": [True, False],
    "NullWritable": [None],
}
# Each case is the options, and the pairs of one part. An empty part is written beside it.
SEQUENCE_CASES = {"none": ({}, LARGE)}
for codec in CODECS:
    for kind in ("record", "block"):
        options = {"compression": codec, "compression_type": kind}
        SEQUENCE_CASES[f"{kind}-{codec}"] = options, SMALL if codec == "bz2" else LARGE
        SEQUENCE_CASES[f"{kind}-{codec}-null"] = options, [(None, None)] * 3
for name, values in WRITABLES.items():
    SEQUENCE_CASES[name] = {"key_class": name, "value_class": name}, [(v, v) for v in values]


@pytest.fixture(scope="module")
def read_by_hadoop(tmp_path_factory):
    """For each case, the splits of its full part and of its empty one. One JVM reads them all."""
    require(
        shutil.which("javac") and any(JARS.glob("hadoop-client-api*.jar")),
        "Install a JDK (17 or later), and set MR_DASK_HADOOP_JARS to the jars folder of pyspark.",
    )
    folder = tmp_path_factory.mktemp("hadoop")
    parts = {
        name: write_parts(SequenceFileOutputFormat(folder / name, **options), pairs, [])
        for name, (options, pairs) in SEQUENCE_CASES.items()
    } | {
        codec: write_parts(TextOutputFormat(folder / codec, compression=codec), LINES, [])
        for codec in TEXT_CODECS
    }
    classpath = ["-cp", os.pathsep.join([str(folder), str(JARS / "*")])]
    subprocess.run(["javac", "-proc:none", *classpath, "-d", folder, READER], check=True)
    command = ["java", *classpath, "HadoopReader", str(SPLIT_SIZE), *chain(*parts.values())]
    lines = iter(subprocess.check_output(command).splitlines())
    return {name: [json.loads(next(lines)) for _ in files] for name, files in parts.items()}


def as_printed(value):
    data = value.encode() if isinstance(value, str) else value
    return data.hex() if isinstance(data, bytes) else data


@pytest.mark.parametrize("name", SEQUENCE_CASES)
def test_hadoop_reads_our_sequence_files(read_by_hadoop, name):
    full, empty = read_by_hadoop[name]
    _, pairs = SEQUENCE_CASES[name]
    assert list(chain(*full)) == [list(map(as_printed, pair)) for pair in pairs]
    assert empty == [[]]


@pytest.mark.parametrize("name", ["none", "record-gzip", "block-lz4"])
def test_hadoop_splits_our_sequence_files_at_their_markers(read_by_hadoop, name):
    full, _ = read_by_hadoop[name]
    assert sum(map(bool, full)) > 1


@pytest.mark.parametrize("codec", TEXT_CODECS)
def test_hadoop_reads_our_compressed_text(read_by_hadoop, codec):
    (full,), empty = read_by_hadoop[codec]
    assert [line for _, line in full] == [as_printed(f"{key}\t{value}") for key, value in LINES]
    assert empty == [[]]
