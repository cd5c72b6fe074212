"""The members of a zip archive.

zipfile finds them. Our own decoders expand them, since it does that with no bound for some methods.
"""

import copy
import stat
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any, BinaryIO

from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import InputError
from mr_dask.formats.archive.member import Member
from mr_dask.formats.common.walking import damaged
from mr_dask.storage.codecs import decoders
from mr_dask.storage.codecs.decoders import PIECE_SIZE, DecodeError, Source

_KIND = "a zip archive"
_ENCRYPTED, _LZMA_HAS_END_MARK, _NAME_IS_UTF8 = 0x1, 0x2, 0x800
_UNIX = 3
_MANY = 0xFFFF
_FAULTS = (zipfile.BadZipFile, DecodeError, EOFError, NotImplementedError, ValueError)


def zip_members(
    stream: BinaryIO, path: str, attempt: Attempt
) -> Generator[tuple[int, Member | None], None, None]:
    """In the order stored. None stands for a folder or a symbolic link."""
    try:
        archive = zipfile.ZipFile(stream)
        # One wrong length in the list makes zipfile pass over the members after it. It does not
        # look at their stated number, which some writers let wrap round at 16 bits.
        stated = zipfile._EndRecData(stream)[zipfile._ECD_ENTRIES_TOTAL]  # type: ignore[attr-defined]
        if stated != _MANY and (stated - len(archive.infolist())) % (_MANY + 1):
            raise DecodeError(f"it lists {len(archive.infolist()):,} of {stated:,} members")
    except _FAULTS as error:
        raise damaged(path, None, _KIND, f"it is cut off or damaged ({error})") from None
    end, infos = 0, sorted(archive.infolist(), key=attrgetter("header_offset"))
    # No split would own it.
    if infos and infos[-1].header_offset >= archive.start_dir:
        raise damaged(path, None, _KIND, f"{infos[-1].filename!r} is listed beyond its end")
    for info in infos:
        # Members that share their bytes make a small archive expand as its square.
        if info.header_offset < end:
            raise damaged(
                path, info.header_offset, _KIND, f"{info.filename!r} overlaps another member"
            )
        end = info.header_offset + info.compress_size
        pieces = partial(_pieces, archive, info, path, attempt)
        member = Member(_name_of(info), info.file_size, partial(_from_the_start, pieces))
        is_file = not (info.filename.endswith("/") or stat.S_ISLNK(info.external_attr >> 16))
        yield info.header_offset, member if is_file else None


def _name_of(info: zipfile.ZipInfo) -> str:
    """The zip command stores UTF-8 without saying so, and zipfile then reads it as cp437."""
    if info.create_system == _UNIX and not info.flag_bits & _NAME_IS_UTF8:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _from_the_start(pieces: Any, offset: int) -> tuple[int, Iterator[bytes]]:
    return 0, pieces()


def _pieces(
    archive: zipfile.ZipFile, info: zipfile.ZipInfo, path: str, attempt: Attempt
) -> Iterator[bytes]:
    if info.flag_bits & _ENCRYPTED:
        raise InputError(f"{path}: {info.filename!r} is encrypted.\nUnpack the archive first.")
    stored: Any = copy.copy(info)
    stored.compress_type, stored.file_size, stored.CRC = (
        zipfile.ZIP_STORED,
        info.compress_size,
        None,
    )
    size = checksum = 0
    try:
        source = Source(archive.open(stored), attempt.settings.max_record_size)  # type: ignore[arg-type]
        for piece in _decode(source, info, path):
            size, checksum = size + len(piece), zlib.crc32(piece, checksum)
            # Checked before the last piece is given, as a reader need not ask for more.
            if size > info.file_size or (size == info.file_size and checksum != info.CRC):
                raise DecodeError("its size or checksum is not as listed")
            yield piece
        if size < info.file_size:
            raise DecodeError("it is cut off")
    except _FAULTS as error:
        raise damaged(path, info.header_offset, _KIND, f"{info.filename!r}: {error}") from None


def _decode(source: Source, info: zipfile.ZipInfo, path: str) -> Iterator[bytes]:
    """The numbers are those of the zip specification, section 4.4.5."""
    match info.compress_type:
        case 0:
            return iter(partial(source.read, PIECE_SIZE), b"")
        case 8:
            return decoders.decode_bare_deflate(source)
        case 12:
            return decoders.decode_bz2(source)
        case 14:
            # After a version and a length come the properties with which a .lzma file begins.
            properties = source.take(9)[4:]
            size = -1 if info.flag_bits & _LZMA_HAS_END_MARK else info.file_size
            source.unread(properties + size.to_bytes(8, "little", signed=True))
            return decoders.decode_xz(source)
        case 93:
            return decoders.decode_zstd(source)
        case 95:
            return decoders.decode_xz(source)
    method = zipfile.compressor_names.get(info.compress_type, info.compress_type)  # type: ignore[attr-defined]
    raise InputError(
        f"{path}: there is no codec for {info.filename!r}, which uses the method {method}.\n"
        "Unpack the archive first."
    )
