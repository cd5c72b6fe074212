"""Where keys go, what Hadoop Streaming's options do, and how stored outputs read."""

import json
import shlex
import shutil
import tempfile
import time
from contextlib import chdir
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path

from support.command import mr_dask

from mr_dask import (
    Descending,
    HadoopPartitioner,
    HashPartitioner,
    InputError,
    Job,
    OutputError,
    formats,
)
from mr_dask.testing import read_splits

INTEGERS = [0, 1, -1, 8, 127, -128, 255, 2**15 - 1, -(2**31), 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.5, -0.0, 1.0, -2.5, 1e30, 5e-324, float("inf"), float("-inf"), float("nan")]
SCALARS = [
    None, True, False, *INTEGERS, 2**64, -(10**30), *FLOATS,
    "", "a", "A", "a\0", "ab", "\xe9", "\uffff", "\U0001f600", "\ud800", "long " * 9,
    b"", b"\0", b"a", b"\xff\x80",
    date(1, 1, 1), date(2026, 1, 2), datetime(1969, 12, 31, 23, 59, 59, 1), datetime(2026, 1, 2),
    datetime(2026, 1, 2, tzinfo=UTC), datetime(2026, 1, 2, tzinfo=timezone(timedelta(hours=2))),
]  # fmt: skip
PAIRED = [(key, second) for key in SCALARS for second in ("x", Descending(1))]
KEYS = [*SCALARS, *map(Descending, SCALARS), *PAIRED, (), ((),), ("a",), (b"a", (None, -2.5))]
WRITABLE_BITS = {"Byte": 8, "Short": 16, "Int": 32, "VInt": 32, "Long": 64, "VLong": 64}


def routes():
    for key in KEYS:
        yield f"HashPartitioner {key!a}", [HashPartitioner()(key, n) for n in (7, 1_000_003)]
    numbers = {
        name: [key for key in INTEGERS if -(2 ** (bits - 1)) <= key < 2 ** (bits - 1)]
        for name, bits in WRITABLE_BITS.items()
    }
    for name, keys in (numbers | {"Float": FLOATS, "Double": FLOATS}).items():
        route = HadoopPartitioner(f"{name}Writable")
        yield f"{name}Writable", [route(key, 1_000_003) for key in keys]
    triples = [(*key, last) for key in PAIRED for last in (2, 1)]
    yield "sort order", _parts(KEYS, num_reducers=1)
    yield "parts", _parts(KEYS, num_reducers=7)
    yield "parts with group_prefix 1", _parts(triples, num_reducers=7, group_prefix=1)
    yield "parts with group_prefix 2", _parts(triples, num_reducers=7, group_prefix=2)


def _parts(keys, **options):
    """For each part, the places in `keys` of those that it holds, in its order."""
    pairs = formats.IterableInputFormat([(key, place) for place, key in enumerate(keys)])
    with tempfile.TemporaryDirectory() as folder:
        output = formats.PairsOutputFormat(f"{folder}/out")
        files = Job(pairs, output=output, **options).run("synchronous").output_files
        return [[place for _, place in read(formats.PairsInputFormat(file))] for file in files]


def read(format):
    return [pair for split in read_splits(format) for pair in split]


def streamed(options):
    """What a streaming job with these options writes in each part."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("in.txt").write_text("b\t2,x\na\t10,y\nb\t1,z\nc\t3,x\n")
        Path("side").mkdir()
        Path("side/note").write_text("shipped\n")
        shutil.make_archive("side", "zip", "side")
        words = shlex.split(f"-input in.txt -output out --scheduler synchronous {options}")
        outcome = mr_dask("streaming", *words)
        assert outcome.code == 0, outcome.err
        return {part.name: mr_dask("cat", part).out for part in sorted(Path("out").glob("part-*"))}


def stored_records(folder):
    """The folder's name begins with that of its format."""
    format = getattr(formats, f"{folder.name.partition('-')[0]}InputFormat")
    return list(map(ascii, read(format(folder))))


def files_of(fs, root):
    found = fs.find(root := fs._strip_protocol(root))
    return {path[len(root) + 1 :]: fs.cat_file(path).decode() for path in found}


def restore(fs, root, files):
    for path, text in files.items():
        fs.makedirs(f"{root}/{path}".rpartition("/")[0], exist_ok=True)
        fs.pipe_file(f"{root}/{path}", text.encode())


def lines_in(root, **options):
    try:
        return [line for _, line in read(formats.TextInputFormat(f"{root}/out", **options))]
    except InputError as error:
        if "incomplete commit" not in str(error):
            raise
        return "incomplete commit"


def next_job(root, **options):
    output = formats.TextOutputFormat(f"{root}/out", **options)
    return Job(formats.IterableInputFormat([("next", 1)]), output=output)


def recovery(fs, root, **options):
    """What readers find after a crash, and after a job that may not overwrite has settled it."""
    before, deadline = lines_in(root, **options), time.monotonic() + 10
    while True:
        try:
            next_job(root, **options).run("synchronous")
        except OutputError as error:
            if "claimed by a running job" in str(error) and time.monotonic() < deadline:
                time.sleep(0.2)
                continue
            if "already exists" not in str(error):
                raise
        files = sorted(files_of(fs, root))
        return {"before": before, "after": lines_in(root, **options), "files": files}


def fields_of(document, path=""):
    """The path of every field in a JSON document."""
    if isinstance(document, list):
        return {field for item in document for field in fields_of(item, f"{path}[]")}
    items = document.items() if isinstance(document, dict) else ()
    return {path}.union(*(fields_of(value, f"{path}.{name}") for name, value in items))


def load(file):
    return json.loads(file.read_text())
