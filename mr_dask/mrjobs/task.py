"""The process of one mapper or reducer. It is run as a script, and imports nothing of ours.

An MRJob expects a working folder, an environment and standard streams of its own, which a worker's
thread cannot give it. Its lines are those that mrjob's protocols give. The speed comes from coding
a repeated pair once, and from combining before any line leaves the process.
"""

import gc
import importlib.util
import io
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, repeat
from operator import itemgetter
from typing import IO, Any

Pair = tuple[Any, Any]

# No code can change one of these, and two that are equal are written alike, unlike 1 and 1.0.
_PLAIN = frozenset({str, bytes, int, type(None)})
# A pair that is remembered takes about a quarter of this much of the budget.
_BUDGET_PER_REMEMBERED = 1024
_MOST_DECODED = 4096
_LONGEST_REMEMBERED = 100
# What Python needs to hold a line that is new, and one that is repeated.
_LINE_BYTES, _POINTER_BYTES = 320, 9
_PIPE_BYTES = 1 << 16
# By default, the collector spends a tenth of a mapper's time on the pairs that it holds.
_OBJECTS_PER_COLLECTION = 50_000
# A job that overrides one of these is left to read and write by itself.
_PLUMBING = (
    *("execute", "run_mapper", "run_combiner", "run_reducer"),
    *("_wrap_protocols", "_read_input", "stdin", "stdout"),
)


class Pulse:
    """Tells the worker that pairs are moving, which it cannot see through the pipes' buffers."""

    def __init__(self) -> None:
        self._counter = count()

    def counted(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        return map(itemgetter(0), zip(pairs, self._counter, strict=False))

    def report_every(self, seconds: float) -> None:
        while True:
            before = next(self._counter)
            time.sleep(seconds)
            if next(self._counter) > before + 1:
                os.write(2, b"reporter:status:working\n")


class Task:
    """`order` is as `steps.py` makes it, and `paths` are those for a `mapper_raw`."""

    def __init__(self, order: dict[str, Any], paths: Sequence[str]) -> None:
        self._order, self._budget, self._paths = order, order["budget"], paths
        self._class: Any = None
        self.pulse = Pulse()

    def run(self) -> None:
        if self._order["role"] == "reducer" or "combiner" not in self._order["step"]:
            _write(self._lines_of(self._order["role"]))
            return
        with open(os.dup(1), "wb") as output:
            for lines in self._sorted_runs(self._with_printed(self._lines_of("mapper"))):
                with _redirected(1, output):
                    _write(self._lines_of("combiner", lines))

    def _lines_of(self, role: str, given: Iterable[bytes] | None = None) -> Iterator[bytes]:
        """Those that it does not print itself. It reads stdin, unless its lines are `given`."""
        return chain.from_iterable(self._running(role, given))

    def _running(self, role: str, given: Iterable[bytes] | None) -> Iterator[Iterable[bytes]]:
        substep = self._order["step"][role]
        job = None if "words" in substep else self._new_job(role)
        if job and "pre_filter" not in substep and _has_usual_plumbing(job):
            yield self._called(job, role, sys.stdin.buffer if given is None else given)
            return
        with _as_stdin(given), _filtered(substep.get("pre_filter")):
            if job is None:
                _check(substep["words"], subprocess.call(substep["words"]), 0)
                return
            with open(0, "rb", closefd=False) as job._stdin:
                if _has_usual_plumbing(job):
                    yield self._called(job, role, job.stdin)
                else:
                    job.execute()

    def _called(self, job: Any, role: str, lines: Iterable[bytes]) -> Iterator[bytes]:
        number = self._order["number"]
        read, write = job.pick_protocols(number, role)
        # Only sorted lines are likely to repeat.
        if role != "mapper" and _is_mrjobs(read):
            pairs: Iterable[Pair] = map(_Decoded(read).__getitem__, lines)
        else:
            pairs = map(read, map(bytes.rstrip, lines, repeat(b"\r\n")))
        call = {"mapper": job.map_pairs, "combiner": job.combine_pairs, "reducer": job.reduce_pairs}
        pairs = call[role](self.pulse.counted(pairs), step_num=number)
        if role == "mapper" and self._paths:
            pairs = self.pulse.counted(pairs)
        if role == "mapper" and _is_mrjobs(write):
            return _encoded_once(pairs, write, self._budget // _BUDGET_PER_REMEMBERED)
        return (write(key, value) + b"\n" for key, value in pairs)

    def _new_job(self, role: str) -> Any:
        if self._class is None:
            self._class = getattr(_load(self._order["script"]), self._order["class"])
        paths = self._paths if role == "mapper" else ()
        words = [f"--step-num={self._order['number']}", f"--{role}", *self._order["arguments"]]
        sys.argv[:] = [self._order["script"], *words, *paths]
        return self._class(sys.argv[1:])

    def _with_printed(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        """What a mapper prints is its output too."""

        def both() -> Iterator[Iterable[bytes]]:
            with tempfile.TemporaryFile() as printed:
                with _redirected(1, printed):
                    yield lines
                printed.seek(0)
                yield (line if line.endswith(b"\n") else line + b"\n" for line in printed)

        return chain.from_iterable(both())

    def _sorted_runs(self, lines: Iterable[bytes]) -> Iterator[Iterable[bytes]]:
        """As many lines at a time as the budget holds. The last run may be an only, empty one."""
        groups: dict[bytes, list[bytes]] = {}
        homes: dict[bytes, tuple[Callable[[bytes], None], bytes]] = {}
        room, find = self._budget, homes.get
        for line in lines:
            if room < 0:
                yield self._in_order(groups)
                groups.clear()
                homes.clear()
                room = self._budget
            if home := find(line):
                home[0](home[1])
                room -= _POINTER_BYTES
                continue
            # A protocol may write a line break.
            for text in line[:-1].split(b"\n"):
                group = groups.setdefault(text.partition(b"\t")[0], [])
                # The same object is found again without a comparison of its bytes.
                group.append(whole := line if len(text) + 1 == len(line) else text + b"\n")
                homes[whole] = group.append, whole
                room -= _LINE_BYTES + 2 * len(text)
        yield self._in_order(groups)

    def _in_order(self, groups: dict[bytes, list[bytes]]) -> Iterable[bytes]:
        runs = map(groups.__getitem__, sorted(groups))
        if self._order["sorts_values"]:
            return chain.from_iterable(sorted(run, key=lambda line: line[:-1]) for run in runs)
        return chain.from_iterable(runs)


class _Decoded(dict[bytes, Pair]):
    def __init__(self, read: Callable[[bytes], Pair]) -> None:
        self._read = read

    def __missing__(self, line: bytes) -> Pair:
        key, value = pair = self._read(line.rstrip(b"\r\n"))
        if type(key) in _PLAIN and type(value) in _PLAIN and len(line) <= _LONGEST_REMEMBERED:
            if len(self) == _MOST_DECODED:
                self.clear()
            self[line] = pair
        return pair


def _encoded_once(
    pairs: Iterable[Pair], write: Callable[[Any, Any], bytes], most: int
) -> Iterator[bytes]:
    known: dict[Pair, bytes] = {}
    for key, value in pairs:
        if type(key) not in _PLAIN or type(value) not in _PLAIN:
            line = write(key, value) + b"\n"
        elif not (line := known.get((key, value), b"")):
            line = write(key, value) + b"\n"
            if len(known) >= most:
                known.clear()
            if len(line) <= _LONGEST_REMEMBERED:
                known[key, value] = line
        yield line


def _is_mrjobs(method: Any) -> bool:
    """A user's own protocol may keep state, and so is called for every pair."""
    return type(getattr(method, "__self__", None)).__module__ == "mrjob.protocol"


def _has_usual_plumbing(job: Any) -> bool:
    own = [kind for kind in type(job).__mro__ if kind.__module__ != "mrjob.job"]
    return not any(name in vars(holder) for holder in [job, *own] for name in _PLUMBING)


def _load(script: str) -> Any:
    """Not as `__main__`, which would run it; but pickles that mrjob wrote name that module."""
    spec: Any = importlib.util.spec_from_file_location("__main__", os.path.abspath(script))
    module = sys.modules["__main__"] = importlib.util.module_from_spec(spec)
    module.__name__ = "__mr_dask_job__"
    sys.modules[module.__name__] = module
    with open(script, "rb") as source:
        exec(compile(source.read(), script, "exec", dont_inherit=True), vars(module))
    return module


def _write(lines: Iterable[bytes]) -> None:
    write = sys.stdout.buffer.write
    for line in lines:
        write(line)
    sys.stdout.flush()


@contextmanager
def _redirected(descriptor: int, file: IO[bytes]) -> Iterator[None]:
    """For commands too, which inherit it."""
    sys.stdout.flush()
    former = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(former, descriptor)
        os.close(former)


@contextmanager
def _as_stdin(lines: Iterable[bytes] | None) -> Iterator[None]:
    if lines is None:
        yield
        return
    with tempfile.TemporaryFile() as file:
        file.writelines(lines)
        file.seek(0)
        with _redirected(0, file):
            yield


@contextmanager
def _filtered(command: str | None) -> Iterator[None]:
    if command is None:
        yield
        return
    process: Any = subprocess.Popen(["/bin/sh", "-c", command], stdout=subprocess.PIPE)
    with _redirected(0, process.stdout):
        yield
    while process.stdout.read(_PIPE_BYTES):
        pass
    # grep exits with 1 when no line matches.
    _check([command], process.wait(), 1)


def _check(words: Sequence[str], status: int, most: int) -> None:
    if not 0 <= status <= most:
        sys.exit(f"`{' '.join(words)}` ended with status {status}.")


def main(order: dict[str, Any], paths: Sequence[str]) -> None:
    sys.path[:0] = [os.getcwd(), *map(os.path.abspath, order["python_files"])]
    # Buffered whatever the environment says, with printed lines in their place among the others.
    output = io.BufferedWriter(io.FileIO(1, "w", closefd=False), _PIPE_BYTES)
    sys.stdout = io.TextIOWrapper(output, sys.stdout.encoding, write_through=True)
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    task = Task(order, paths)
    threading.Thread(target=task.pulse.report_every, args=[order["pulse"]], daemon=True).start()
    task.run()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
