"""What `mr-dask cat` prints for each kind of file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from mr_dask.cli.formats import KEYED_FORMATS, binary_format_of, build_input, format_of
from mr_dask.cli.options import InputOptions, SplitOptions, given
from mr_dask.cli.terminal import print_bytes, print_pairs
from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, using_context
from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import KIB, MIB
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import open_reader
from mr_dask.storage.read_ahead import read_ahead
from mr_dask.storage.status import FileStatus

_LISTING_OPTIONS = ("recursive", "compression", "storage_options")
# Hadoop gives its SequenceFiles no suffix.
_SEQUENCE_MAGIC = b"SEQ\x06"
_PIECE_SIZE = 64 * KIB
_LONGEST_HEADER = MIB


def print_files(paths: Sequence[str], reading: InputOptions) -> None:
    listing = InputOptions(**{name: getattr(reading, name) for name in _LISTING_OPTIONS})
    if reading.input_format == "archive":  # It alone knows suffixes such as .tgz.
        listing = replace(listing, input_format="archive")
    lister: Any = build_input(paths, listing, SplitOptions())
    files = [lister._complete(file) for file in lister.list_files()]
    wants_records = given(reading).keys() - {*_LISTING_OPTIONS, "no_header"}
    header = None
    for listed, fetched in zip(files, read_ahead(files, Attempt()), strict=True):
        file = fetched or listed
        name: Any = reading.input_format or _safe_binary_format(file)
        if name is None and not wants_records:
            with _whole(file).open() as stream:
                first = stream.readline(_LONGEST_HEADER)
                if not first.startswith(_SEQUENCE_MAGIC):
                    # The parts of a CSV output join into one table.
                    has_header = format_of(file.path) == "csv" and not reading.no_header
                    is_repeated = has_header and first == header
                    header = (first or header) if has_header else None
                    print_bytes(_lines(b"" if is_repeated else first, stream))
                    continue
            name = "sequence"
        name = name or format_of(file.path)
        reader = build_input(paths, replace(reading, input_format=name), SplitOptions())
        pairs = _records(reader, file)
        is_keyed = (reading.inner or name) in KEYED_FORMATS
        print_pairs(pairs if is_keyed else ((None, value) for _, value in pairs))


def _safe_binary_format(file: FileStatus) -> Any:
    name = binary_format_of(file.path)
    if name == "pairs":
        raise UsageError(
            f"{file.path} holds pickles, and reading those can run any code.\n"
            "If it is your own file, add --input-format pairs."
        )
    return name


def _whole(file: FileStatus) -> FileSplit:
    return FileSplit(file, 0, file.length, whole=True)


def _lines(first: bytes, stream: Any) -> Iterator[bytes]:
    """The bytes as they are, and a last line break if they lack one, so files never join."""
    last = first
    yield first
    while piece := stream.read(_PIECE_SIZE):
        yield (last := piece)
    if last and not last.endswith(b"\n"):
        yield b"\n"


def _records(reader: Any, file: FileStatus) -> Iterator[tuple[Any, Any]]:
    # The file is already listed: its path may have lost credentials, or may look like a glob.
    reader.list_files = lambda: [file]
    for split in reader.get_splits(PlanContext()):
        with (
            using_context(TaskContext(split=split)) as context,
            open_reader(reader, split, context) as pairs,
        ):
            yield from pairs
