"""One run of a user's command within a task: its folder, its environment, and how it ended."""

import os
import re
import shutil
import signal
import subprocess
import zlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from mr_dask.core.attempt import current_attempt
from mr_dask.core.context import TaskContext, task_context
from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import format_size
from mr_dask.protocol.file_split import FileSplit
from mr_dask.streaming.configuration import as_environment
from mr_dask.streaming.process import exchange, started
from mr_dask.streaming.shipping import made_ready
from mr_dask.streaming.stderr import Stderr

_WORD = re.compile(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""")
_SHELL_WORDS = {"|", "<", ">", ">>", "&&", "||", ";", "2>&1"}


class CommandError(subprocess.SubprocessError):
    """A command failed. As in Hadoop, its task is tried again."""


def split_command(line: str) -> list[str]:
    """As Hadoop does, with no shell: spaces and quotes end a word, and nothing is an escape."""
    return [word for found in _WORD.findall(line) if (word := "".join(found))]


@dataclass(frozen=True)
class Command:
    """A mapper, combiner or reducer that is a program.

    Attributes:
        files: The names of the job's files, which appear in its working folder.
        archives: Those of them that appear unpacked.
        settings: The job's -D settings.
        variables: Those of -cmdenv.
    """

    role: str
    words: Sequence[str]
    files: Sequence[str] = ()
    archives: Sequence[str] = ()
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    reporter_prefix: bytes = b"reporter:"
    must_succeed: bool = True
    verbose: bool = False

    def run(self, blocks: Iterator[bytes]) -> Generator[bytes, None, None]:
        """Feed it `blocks`, and yield its output in blocks of whole lines."""
        context = task_context()
        stderr = Stderr(context, self.reporter_prefix, self.verbose)
        with ExitStack() as stack:
            scratch = TemporaryDirectory(prefix="mr-dask-", dir=current_attempt().scratch)
            root = Path(stack.enter_context(scratch))
            folder = self._furnish(root / "work", context)
            environment = self._environment(root, context)
            program = self._find_program(folder, environment)
            try:
                child = stack.enter_context(
                    started([program, *self.words[1:]], folder, environment)
                )
            except OSError as error:
                raise self._cannot_start(program, error) from None
            output = stack.enter_context(closing(exchange(child, blocks, stderr.take)))
            yield from self._whole_lines(output)
        if child.returncode and self.must_succeed:
            raise CommandError(self._describe_failure(child.returncode, stderr))
        # A command such as head stops early. The rest is still counted, and checked for damage.
        deque(blocks, maxlen=0)

    def __str__(self) -> str:
        return f"The {self.role} `{' '.join(self.words)}`"

    def _furnish(self, folder: Path, context: TaskContext) -> Path:
        folder.mkdir()
        for name in self.files:
            (folder / name).symlink_to(made_ready(name, name in self.archives, context))
        return folder

    def _environment(self, temporary: Path, context: TaskContext) -> dict[str, str]:
        settings = as_environment({**self.settings, **_task_settings(context)})
        return {**os.environ, **settings, "TMPDIR": str(temporary), **self.variables}

    def _find_program(self, folder: Path, environment: Mapping[str, str]) -> str:
        name = self.words[0]
        if (folder / name).is_file():
            return str(folder / name)
        search = [str(folder / entry) for entry in os.get_exec_path(environment)]
        if "/" not in name and (found := shutil.which(name, path=os.pathsep.join(search))):
            return found
        raise UsageError(
            f"{self} cannot start: {name} is not among the job's files, or on the worker's PATH.\n"
            "Ship it with -file or -files, or install it on every worker."
        )

    def _cannot_start(self, program: str, error: OSError) -> Exception:
        if isinstance(error, FileNotFoundError):
            with open(program, "rb") as script:
                first_line = script.readline(200).removesuffix(b"\n")
            if first_line.endswith(b"\r"):
                return UsageError(
                    f"{self} cannot start: the script has Windows line ends.\n"
                    "Save it with LF line ends, or name its interpreter in the command."
                )
            return UsageError(
                f"{self} cannot start: the worker lacks the interpreter that it names, "
                f"{first_line.decode(errors='replace')!r}.\n"
                "Mend that line, or name an interpreter in the command."
            )
        if isinstance(error, PermissionError):
            return UsageError(
                f"{self} cannot start: {error.strerror}.\n"
                "Make it executable, or name its interpreter in the command."
            )
        return error

    def _whole_lines(self, output: Iterable[bytes]) -> Iterator[bytes]:
        limit = current_attempt().settings.max_record_size
        held = bytearray()
        for data in output:
            if end := self._end_of_lines(data):
                yield b"".join([held, memoryview(data)[:end]])
                held.clear()
            held += memoryview(data)[end:]
            if len(held) > limit:
                raise UsageError(
                    f"{self} wrote a line of over {format_size(limit)}.\n"
                    "End each pair with a line feed, or raise the setting mr-dask.max-record-size."
                )
        if held:
            yield bytes(held)

    def _end_of_lines(self, data: bytes) -> int:
        # A CR at the very end may be half of a CRLF.
        return max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1

    def _describe_failure(self, status: int, stderr: Stderr) -> str:
        if status > 0:
            lines = [f"{self} exited with status {status}."]
        else:
            lines = [f"{self} was killed by signal {-status} ({signal.strsignal(-status)})."]
        if stderr.status:
            lines.append(f"Its last status was: {stderr.status}")
        if log := stderr.excerpt():
            lines += ["Its stderr:", *(f"  {line}" for line in log)]
        else:
            lines.append("It wrote nothing to stderr.")
        if _SHELL_WORDS.intersection(self.words):
            lines.append("As in Hadoop, no shell reads the command. Write it as sh -c '...'.")
        elif status == 1 and not log:
            lines.append("If that is no failure, add -D stream.non.zero.exit.is.failure=false.")
        return "\n".join(lines)


def _task_settings(context: TaskContext) -> dict[str, object]:
    attempt = current_attempt()
    kind = attempt.task_name[0]
    # Scripts take these ids apart at the underscores, and expect numbers.
    job = f"{zlib.crc32(attempt.run_id.encode())}_0001"
    task = f"{job}_{kind}_{context.partition:06}"
    settings: dict[str, object] = {
        "mapreduce.job.id": f"job_{job}",
        "mapreduce.task.id": f"task_{task}",
        "mapreduce.task.attempt.id": f"attempt_{task}_{context.attempt}",
        "mapreduce.task.ismap": str(kind == "m").lower(),
        "mapreduce.task.partition": context.partition,
    }
    if isinstance(split := context.split, FileSplit):
        scheme = "file:" if split.path.startswith("/") else ""
        settings["mapreduce.map.input.file"] = scheme + split.path
        settings["mapreduce.map.input.start"] = split.start
        settings["mapreduce.map.input.length"] = split.length
    return settings
