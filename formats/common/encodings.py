"""What reading lines needs to know about text encodings."""

import codecs
from collections.abc import Iterator
from typing import BinaryIO

from mr_dask.core.errors import InputError, UsageError, describe_place
from mr_dask.formats.common.signatures import HEAD_SIZE, check_not_binary

_ASCII = bytes(range(128))
# These spell other characters with ASCII's bytes.
_ESCAPING = ("iso2022", "hz", "utf-7", "unicode-escape", "raw-unicode-escape", "idna", "punycode")


def standard_name(encoding: str, errors: str) -> str:
    try:
        codecs.lookup_error(errors)
    except (LookupError, TypeError):
        raise UsageError(
            f"errors cannot be {errors!r}.\nGive strict, replace, ignore or surrogateescape."
        ) from None
    try:
        "a".encode(encoding)
    except (LookupError, TypeError):
        raise UsageError(
            f"encoding cannot be {encoding!r}.\n"
            "Give a text encoding such as utf-8 or cp1252, or None (--encoding none) for bytes."
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def cuts_as_bytes(encoding: str, has_own_marks: bool) -> bool:
    """Can records be found before decoding, because no character's bytes hold another's?

    Line ends are safe in most East Asian encodings. Other marks are not: in Shift JIS, the
    second byte of a character can be `|`.
    """
    if encoding.startswith(_ESCAPING) or _ASCII.decode(encoding, "replace") != _ASCII.decode():
        return False
    if encoding == "utf-8" or not has_own_marks:
        return True
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    return all(decoder.decode(bytes([byte])) for byte in range(128, 256))


def as_utf8(stream: BinaryIO, path: str, encoding: str, errors: str, size: int) -> Iterator[bytes]:
    """The stream's text, in pieces that are never empty."""
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    data = stream.read(max(size, HEAD_SIZE))
    check_not_binary(data, path)
    while True:
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            raise undecodable(path, error, stream.tell() - len(error.object), encoding) from None
        except UnicodeError as error:
            raise InputError(
                f"{path}: {error}.\nName the byte order, as in --encoding {encoding}-le."
            ) from None
        if text:
            yield text.encode("utf-8", "surrogatepass")
        if not data:
            return
        data = stream.read(size)


def undecodable(path: str, error: UnicodeDecodeError, offset: int, encoding: str) -> InputError:
    """`offset` is that of the bytes that were being decoded."""
    likely = "cp1252" if encoding == "utf-8" else "utf-8"
    remedy = f"Pass the file's encoding (--encoding {likely}), or keep going with --errors replace."
    return InputError(
        f"{describe_place(path, offset + error.start)}: "
        f"0x{error.object[error.start]:02x} is not valid {encoding.upper()}.\n{remedy}"
    )
