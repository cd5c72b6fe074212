"""Web archives, as crawlers write them. We find each record's ends, and warcio parses it."""

import io
import re
from collections.abc import Generator, Iterator
from typing import Any, BinaryIO, NamedTuple, Unpack

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import KIB, MIB, format_size
from mr_dask.formats.common.signatures import HEAD_SIZE, check_not_binary
from mr_dask.formats.common.walking import WalkedInputFormat, damaged, skip_to
from mr_dask.formats.common.window import Window, pieces_of
from mr_dask.protocol.file_input import FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit

_MAX_HEADER = MIB
_VERSION = re.compile(rb"WARC/\d\.\d\d?\r?\n")
_LENGTH = re.compile(rb"\ncontent-length[ \t]*:[ \t]*(\d{1,18})[ \t]*\r?\n", re.IGNORECASE)
_BLANK = (b"\r\n", b"\n")


class _Entry(NamedTuple):
    header: bytes
    length: int
    # Standing after the header.
    stream: BinaryIO


def _create_loader() -> Any:
    try:
        from warcio.recordloader import ArcWarcRecordLoader  # type: ignore[import-untyped]
    except ImportError:
        raise UsageError(
            'WARC needs the warcio package.\nInstall it with: pip install "mr-dask[warc]"'
        ) from None
    return ArcWarcRecordLoader(verify_http=False)


class WarcInputFormat(WalkedInputFormat[int, dict[str, Any]]):
    """Each record's offset, and a dict: `type`, `uri`, `headers`, `http_headers`, `content`."""

    def __init__(self, paths: Paths, **options: Unpack[FileOptions]) -> None:
        _create_loader()
        super().__init__(paths, **options)

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        attempt, loader = attempt_of(context), _create_loader()
        limit = attempt.settings.max_record_size
        for _, offset, (header, length, stream) in self._owned(split, attempt):
            attempt.record_offset = offset.__int__
            record = None
            if length <= limit:
                if len(block := stream.read(length)) < length:
                    raise damaged(split.path, offset, "WARC", "it is cut off")
                try:
                    record = _parsed(loader, header, block, limit)
                except Exception as error:  # warcio has no one class of error for bad data.
                    context.bad_record(
                        f"this record's headers cannot be parsed ({error!r}).\n"
                        "Skip such records with max_bad_records (--max-bad-records)."
                    )
                    continue
            if record and len(record["content"]) <= limit:
                yield offset, record
            else:
                context.bad_record(
                    f"this record's content is longer than {format_size(limit)}.\n"
                    "Raise mr-dask.max-record-size, or skip it with max_bad_records."
                )

    def _entries(
        self, stream: BinaryIO, offset: int, path: str, attempt: Attempt
    ) -> Generator[tuple[int, _Entry], None, None]:
        line = stream.readline(HEAD_SIZE)
        while line:
            if not _VERSION.fullmatch(line):
                if not offset:
                    check_not_binary(line + stream.read(HEAD_SIZE), path, "WARC")
                raise damaged(
                    path, offset, "WARC", f"a record should begin here, not {line[:20]!r}"
                )
            header = bytearray(line)
            while line and line not in _BLANK:
                header += (line := stream.readline(_MAX_HEADER - len(header)))
            if not line:
                why = "it is cut off" if len(header) < _MAX_HEADER else "its header has no end"
                raise damaged(path, offset, "WARC", why)
            if not (length := _LENGTH.search(header)):
                raise damaged(path, offset, "WARC", "the record has no valid Content-Length")
            yield offset, _Entry(bytes(header), int(length[1]), stream)
            skip_to(stream, end := offset + len(header) + int(length[1]))
            blanks = 0
            while (line := stream.readline(HEAD_SIZE)) in _BLANK:
                blanks, end = blanks + 1, end + len(line)
            if line in (b"", b"\r") and blanks < 2:
                raise damaged(path, offset, "WARC", "it is cut off")
            offset = end

    def _guess(self, split: FileSplit, attempt: Attempt) -> int | None:
        with split.open() as stream:
            window = Window(pieces_of(stream, 64 * KIB), split.start, HEAD_SIZE, attempt)
            found = window.search(_VERSION, split.start + 1, split.end)
        return found[0] if found else None


def _parsed(loader: Any, header: bytes, block: bytes, limit: int) -> dict[str, Any]:
    record = loader.parse_record_stream(io.BytesIO(header + block), known_format="warc")
    content = record.content_stream()
    if codec := getattr(content, "decomp_type", None):
        from warcio import bufferedreaders as readers  # type: ignore[import-untyped]

        # By itself, warcio would expand a whole chunk at once, however large that came to.
        if isinstance(content, readers.ChunkedDataReader):
            chunks = readers.ChunkedDataReader(record.raw_stream)
            content = readers.BufferedReader(chunks, decomp_type=codec)
    http = record.http_headers
    return {
        "type": record.rec_type,
        "uri": record.rec_headers.get_header("WARC-Target-URI"),
        "headers": _as_dict(record.rec_headers.headers),
        "http_headers": None if http is None else _as_dict(http.headers),
        "content": content.read(limit + 1),
    }


def _as_dict(headers: list[tuple[str, str]]) -> dict[str, str]:
    """The values of a repeated name are joined, as HTTP has it."""
    if len(joined := dict(headers)) < len(headers):
        joined = {}
        for name, value in headers:
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
    return joined
