"""Finds the seek points of a file, by running `index_process.py` on it."""

import marshal
import subprocess
import sys
from collections.abc import Iterator
from typing import IO, Any, BinaryIO, cast

from mr_dask.core.attempt import Attempt
from mr_dask.storage.ranges import open_stored
from mr_dask.storage.seek import index_process
from mr_dask.storage.seek.points import SeekPoint
from mr_dask.storage.status import FileStatus

# Each thread holds several decoded chunks.
_MAX_THREADS = 8
# Decoding gzip from the middle, with no window, is more than twice the work.
_MIN_GZIP_THREADS = 4


def find_points(file: FileStatus, codec: str, attempt: Attempt) -> list[SeekPoint]:
    """Empty if rapidgzip gave up. It does not notice every kind of damage at a file's end."""
    # -P keeps the program's neighbours, such as compression.py, from hiding standard modules.
    command = [sys.executable, "-P", index_process.__file__]
    command += [codec, str(_threads(codec)), str(file.length)]
    if file._location.is_local:
        command.append(file._location.path)
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with (
        open_stored(file, attempt) as stored,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=quiet) as process,
    ):
        try:
            points = list(_serve(process, stored, attempt))
            return points if process.wait() == 0 else []
        finally:
            process.kill()


def _threads(codec: str) -> int:
    from dask.system import CPU_COUNT

    if codec == "gzip" and CPU_COUNT < _MIN_GZIP_THREADS:
        return 1
    return min(int(CPU_COUNT), _MAX_THREADS)


def _serve(
    process: "subprocess.Popen[bytes]", stored: BinaryIO, attempt: Attempt
) -> Iterator[SeekPoint]:
    answers = cast(IO[bytes], process.stdin)
    for kind, *fields in _messages(cast(IO[bytes], process.stdout)):
        attempt.signs_of_life += 1
        attempt.stop_if_cancelled()
        if kind == "point":
            yield SeekPoint(*fields)
        elif kind == "read":
            offset, size = fields
            stored.seek(offset)
            answers.write(stored.read(size))
            answers.flush()


def _messages(stream: IO[bytes]) -> Iterator[tuple[Any, ...]]:
    while True:
        try:
            yield marshal.load(stream)
        except EOFError:
            return
