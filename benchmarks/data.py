"""Inputs and their expected answers, made once without mr_dask and kept in benchmarks/data."""

import csv
import functools
import gzip
import itertools
import os
import shutil
import string
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import answers

FOLDER = Path(__file__).parent / "data"
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
RECORD_BYTES = 100
KEY_BYTES = 10


def kept(name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder `name`, which appears only once `write` has finished it."""
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        partial = FOLDER / f".{name}.{os.getpid()}"
        write(partial)
        partial.rename(path)
    _read_through(path)
    return path


def _read_through(path: Path) -> None:
    """Fill the page cache, so that whoever runs first is not the only one to wait for the disk."""
    for _ in answers.chunks(path.iterdir() if path.is_dir() else [path]):
        pass


def kept_pieces(name: str, pieces: Callable[[], Iterable[bytes]]) -> Path:
    def write(path: Path) -> None:
        with path.open("wb") as stream:
            stream.writelines(pieces())

    return kept(name, write)


def _kept_answer(name: str, compute: Callable[[], str]) -> str:
    return kept(f"{name}.answer", lambda path: path.write_text(compute())).read_text()


@functools.cache
def _dictionary() -> bytes:
    if not GCIDE.exists():
        raise FileNotFoundError(f"{GCIDE} is missing.\nInstall it with: apt-get install dict-gcide")
    clean = gzip.decompress(GCIDE.read_bytes()).decode(errors="replace")
    return clean.removesuffix("\n").encode() + b"\n"


def _first_lines(share: float) -> bytes:
    whole = _dictionary()
    return whole[: whole.rfind(b"\n", 0, int(len(whole) * share)) + 1]


def text(copies: float) -> Path:
    """GCIDE, 40 MB of English, repeated. A fraction of a copy ends with a whole line."""
    return kept_pieces(
        f"text-{copies:g}.txt", lambda: [_dictionary()] * int(copies) + [_first_lines(copies % 1)]
    )


def gzipped_text(copies: float) -> Path:
    def write(path: Path) -> None:
        with text(copies).open("rb") as plain, gzip.open(path, "wb", compresslevel=6) as packed:
            shutil.copyfileobj(plain, packed)

    return kept(f"text-{copies:g}.txt.gz", write)


def small_files(copies: float, count: int) -> Path:
    """A folder with the lines of `text(copies)` in `count` files of about one size."""

    def write(folder: Path) -> None:
        folder.mkdir()
        size = text(copies).stat().st_size
        with text(copies).open("rb") as stream:
            for number in range(count):
                wanted = max(size * (number + 1) // count - stream.tell(), 0)
                (folder / f"{number:06}.txt").write_bytes(stream.read(wanted) + stream.readline())

    return kept(f"text-{copies:g}-in-{count}", write)


def quoted_csv(copies: float) -> Path:
    """Rows of `id,text`, where each text is eight lines of `text(copies)`, quotes and all."""

    def write(path: Path) -> None:
        with (
            text(copies).open(encoding="utf-8") as source,
            path.open("w", encoding="utf-8", newline="") as table,
        ):
            cells = iter(lambda: "".join(itertools.islice(source, 8)), "")
            csv.writer(table).writerows(itertools.chain([("id", "text")], enumerate(cells)))

    return kept(f"text-{copies:g}.csv", write)


def _tally(name: str, copies: float, keys_of: Callable[[str], Iterable[str]]) -> str:
    """The digest of `key<TAB>count` lines, for the keys of every line of `text(copies)`."""

    def count(content: bytes) -> Counter[str]:
        return Counter(itertools.chain.from_iterable(map(keys_of, content.decode().split("\n"))))

    def compute() -> str:
        counts = count(_first_lines(copies % 1))
        if copies >= 1:
            counts.update({key: n * int(copies) for key, n in count(_dictionary()).items()})
        return answers.unordered_digest(f"{key}\t{n}\n".encode() for key, n in counts.items())

    return _kept_answer(f"{name}-{copies:g}", compute)


def word_counts(copies: float) -> str:
    return _tally("words", copies, str.split)


def lines_per_word(copies: float) -> str:
    return _tally("index", copies, lambda line: set(line.split()))


def matching_lines(copies: float, needle: str) -> str:
    return _tally(f"grep-{needle}", copies, lambda line: [needle] if needle in line else [])


def records(count: int) -> Path:
    """Lines of 100 bytes: a random 10-byte key, a tab, and random filling."""

    def pieces() -> Iterator[bytes]:
        alphabet = ((string.ascii_letters + string.digits) * 5)[:256].encode()
        random = np.random.default_rng(seed=0)
        for start in range(0, count, 100_000):
            noise = random.bytes(min(100_000, count - start) * RECORD_BYTES)
            rows = np.frombuffer(bytearray(noise.translate(alphabet)), np.uint8)
            rows[KEY_BYTES::RECORD_BYTES] = ord("\t")
            rows[RECORD_BYTES - 1 :: RECORD_BYTES] = ord("\n")
            yield rows.tobytes()

    return kept_pieces(f"records-{count}.txt", pieces)


def records_digest(count: int) -> str:
    return _kept_answer(
        f"records-{count}", lambda: answers.ordered_digest(answers.chunks([records(count)]))
    )


def _through_sort(file: Path) -> Iterator[bytes]:
    command = ["sort", "--buffer-size=2G", f"--temporary-directory={FOLDER}", str(file)]
    with subprocess.Popen(command, env=os.environ | {"LC_ALL": "C"}, stdout=subprocess.PIPE) as run:
        yield from iter(lambda: run.stdout.read(1 << 20), b"")
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, command)


def records_in_order(count: int) -> Path:
    return kept_pieces(f"records-{count}-sorted.txt", lambda: _through_sort(records(count)))


def sorted_records(count: int) -> str:
    return _kept_answer(
        f"sorted-{count}", lambda: answers.ordered_digest(_through_sort(records(count)))
    )
