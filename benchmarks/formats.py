"""Formats that other engines read with one core: XML, WARC and zstd, each holding the same text."""

import gzip
import io
import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from benchmarks import answers, data, jobs
from benchmarks.harness import Bench, Trial, word_counts
from benchmarks.processes import run_process
from mr_dask import FileInputFormat, Job, TaskContext
from mr_dask.core.sizes import GIB
from mr_dask.formats import TextInputFormat, WarcInputFormat, XmlInputFormat
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import open_reader
from mr_dask.storage.codecs.decoders import import_zstd

COPIES = 3
LINES_PER_PAGE = 400
UNSPLIT = 64 * GIB


def _pages(copies: float) -> Iterator[bytes]:
    with data.text(copies).open("rb") as text:
        yield from iter(lambda: b"".join(itertools.islice(text, LINES_PER_PAGE)), b"")


def _xml_file(copies: float) -> Path:
    def pieces() -> Iterator[bytes]:
        yield b"<dump>\n"
        for number, page in enumerate(_pages(copies)):
            yield f"<page><id>{number}</id><text>{escape(page.decode())}</text></page>\n".encode()
        yield b"</dump>\n"

    return data.kept_pieces(f"text-{copies:g}.xml", pieces)


def _warc_file(copies: float) -> Path:
    def pieces() -> Iterator[bytes]:
        for number, page in enumerate(_pages(copies)):
            block = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(page), page)
            header = b"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: http://localhost/%d\r\n"
            record = header % number + b"Content-Length: %d\r\n\r\n%b\r\n\r\n" % (len(block), block)
            yield gzip.compress(record, 6)

    return data.kept_pieces(f"text-{copies:g}.warc.gz", pieces)


def _zstd_file(copies: float) -> Path:
    def write(path: Path) -> None:
        subprocess.run(["pzstd", "-q", data.text(copies), "-o", path], check=True)

    return data.kept(f"text-{copies:g}.txt.zst", write)


def _text_of_page(element: str) -> str:
    return ElementTree.fromstring(element).findtext("text")


def _text_of_record(record: dict[str, Any]) -> str:
    return record["content"].decode()


def _count_words_in_page(offset: int, element: str) -> Iterator[tuple[str, int]]:
    for word in _text_of_page(element).split():
        yield word, 1


def _count_words_in_record(offset: int, record: dict[str, Any]) -> Iterator[tuple[str, int]]:
    for word in _text_of_record(record).split():
        yield word, 1


def _by_iterparse(path: Path) -> Iterator[str]:
    for _, element in ElementTree.iterparse(path):
        if element.tag == "page":
            yield element.findtext("text")
            element.clear()


def _by_warcio(path: Path) -> Iterator[str]:
    from warcio.archiveiterator import ArchiveIterator

    with path.open("rb") as stream:
        for record in ArchiveIterator(stream):
            yield record.content_stream().read().decode()


def _by_zstd(path: Path) -> Iterator[str]:
    with io.TextIOWrapper(import_zstd().open(path), "utf-8") as lines:
        for line in lines:
            yield line.removesuffix("\n")


@dataclass(frozen=True)
class _Case:
    file: Callable[[float], Path]
    format: Callable[..., FileInputFormat]
    mapper: Callable[[Any, Any], Any]
    text_of: Callable[[Any], str]
    by_library: Callable[[Path], Iterable[str]]

    def by_our_reader(self, path: Path) -> Iterator[str]:
        source = self.format(path, block_size=UNSPLIT)
        [split] = source.get_splits(PlanContext())
        with open_reader(source, split, TaskContext()) as reader:
            for _, value in reader:
                yield self.text_of(value)


CASES = {
    "XML": _Case(
        _xml_file,
        partial(XmlInputFormat, tag="page"),
        _count_words_in_page,
        _text_of_page,
        _by_iterparse,
    ),
    ".warc.gz": _Case(
        _warc_file, WarcInputFormat, _count_words_in_record, _text_of_record, _by_warcio
    ),
    ".zst": _Case(_zstd_file, TextInputFormat, jobs.count_words, str, _by_zstd),
}


def formats(bench: Bench) -> None:
    """Word count of 120 MB as one XML, .warc.gz or pzstd file, indexed anew in each run."""
    copies = COPIES * bench.scale
    with bench.cluster() as client:
        for name, case in CASES.items():
            trials = {
                f"{name}, {how}": bench.trial(
                    client, partial(_word_count, case, case.file(copies), how), word_counts(copies)
                )
                for how in ("unsplit", "split")
            }
            unsplit, split = bench.compare(trials)
            bench.target(f"One {name} file: speed against unsplit", unsplit / split, at_least=1.6)
    for name, case in CASES.items():
        path = case.file(copies)
        length = sum(map(len, case.by_library(path)))
        library, ours = bench.compare(
            {
                f"{name}, the library's loop": _reading(case.by_library, path, length),
                f"{name}, our reader": _reading(case.by_our_reader, path, length),
            }
        )
        bench.target(f"Reading {name}: time against its library", ours / library, at_most=1.3)
        tenth, whole = (_peak(bench, name, case.file(size)) for size in (copies / 10, copies))
        bench.target(f"Ten times the {name}: peak memory", whole / tenth, at_most=1.1)


def _word_count(case: _Case, path: Path, how: str, output: Path) -> Job:
    path.touch()  # An index is reused only while its file is unchanged.
    splitting = {"max_split_size": "auto"} if how == "split" else {"block_size": UNSPLIT}
    job = jobs.word_count(case.format(path, **splitting), output, mapper=case.mapper)
    return replace(job, divide=None if how == "split" else False)


def _reading(texts: Callable[[Path], Iterable[str]], path: Path, length: int) -> Trial:
    def run() -> float:
        began = time.process_time()
        answers.expect(sum(map(len, texts(path))), length, f"The characters in {path.name}")
        return time.process_time() - began

    return run


def _peak(bench: Bench, name: str, path: Path) -> int:
    with bench.folder() as folder:
        return int(run_process([sys.executable, "-m", __name__, name, path], folder).stdout)


if __name__ == "__main__":
    source = CASES[sys.argv[1]].format(sys.argv[2])
    Job(source, lambda key, value: None, num_reducers=0).run("synchronous")
    print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
