"""Knows by its first bytes a file that would give lines of noise if it were read as text."""

import codecs
import re

from mr_dask.core.errors import InputError
from mr_dask.storage.codecs.compression import READ_AS_ARCHIVE

HEAD_SIZE = 512

_CODECS = {
    "gzip": rb"\x1f\x8b\x08",
    "bz2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "snappy-framed": rb"\xff\x06\0\0sNaPpY",
}
_UNPACK = "Unpack it first."
_EXPORT = "Export its data as text first."
_OWN_FORMAT = "Read it with its own format (--input-format)."
# A signature that is all letters comes with a byte that no text has after it.
_CONTAINERS = [
    # A header's checksum is all that the oldest tar files have in common with the others.
    (rb".{148}[0-7 ]{6}[0-7\0][\0 ].{100}\0(?:ustar|\0{5})", "a tar archive", READ_AS_ARCHIVE),
    (
        rb"PK(?:\x03\x04|\x05\x06|\x07\x08)",
        "a zip archive, or a workbook",
        f"{READ_AS_ARCHIVE} Save a workbook's sheet as CSV.",
    ),
    (rb"7z\xbc\xaf\x27\x1c", "a 7z archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb"!<arch>\n.{58}`\n", "an ar archive", _UNPACK),
    (rb"07070[12][0-9A-Fa-f]{104}[^\n\0]+\0", "a cpio archive", _UNPACK),
    (rb"\xd0\xcf\x11\xe0", "a workbook, or another Office file", "Save it as CSV or text."),
    (rb"%PDF-\d\.\d[\r\n]", "a PDF", _EXPORT),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT),
    (rb"PAR1\x15", "Parquet", _OWN_FORMAT),
    (rb"Obj\x01.*avro\.", "Avro", _OWN_FORMAT),
    (rb"SEQ\x06", "a SequenceFile", _OWN_FORMAT),
    (rb"ORC.{0,8}\0", "ORC", _OWN_FORMAT),
    (rb"ARROW1\0\0", "an Arrow file", _OWN_FORMAT),
]
_SIGNATURES = [
    (re.compile(pattern, re.DOTALL), kind, remedy)
    for pattern, kind, remedy in [
        *(
            (magic, f"{codec} data", f'Pass compression="{codec}" (--compression {codec}).')
            for codec, magic in _CODECS.items()
        ),
        *_CONTAINERS,
    ]
]

# In most alphabets, one byte of each character is below a tab, and for a space or a digit is 0.
_WIDE = {
    "utf-32": re.compile(re.escape(codecs.BOM_UTF32_LE) + b"|" + codecs.BOM_UTF32_BE),
    "utf-16": re.compile(codecs.BOM_UTF16_LE + b"|" + codecs.BOM_UTF16_BE),
    "utf-32-le": re.compile(rb"(?:[^\0].\0\0){2}", re.DOTALL),
    "utf-32-be": re.compile(rb"(?:\0\0.[^\0]){2}", re.DOTALL),
    "utf-16-le": re.compile(rb"(?=.*\0)(?:[^\0][\0-\x08]){4}|(?:[^\0]\0)+\n\0", re.DOTALL),
    "utf-16-be": re.compile(rb"(?=.*\0)(?:[\0-\x08][^\0]){4}|(?:\0[^\0])+\0\n", re.DOTALL),
}


def check_not_binary(head: bytes, path: str, wanted: str = "text") -> None:
    for signature, kind, remedy in _SIGNATURES:
        if signature.match(head, 0, HEAD_SIZE):
            raise InputError(f"{path}: this is {kind}, not {wanted}.\n{remedy}")


def check_not_wide(head: bytes, path: str) -> None:
    """Text in UTF-16 or UTF-32 often decodes in other encodings too, and is then full of NULs."""
    if encoding := wide_encoding(head[:HEAD_SIZE]):
        raise InputError(
            f"{path}: the file looks like {encoding[:6].upper()}.\n"
            f"Pass encoding={encoding!r} (--encoding {encoding})."
        )


def wide_encoding(head: bytes) -> str | None:
    for encoding, start in _WIDE.items():
        if start.match(head):
            return encoding
    # In any script, the line feeds tell.
    if (lines := head.count(b"\n")) > 1:
        for encoding in ("utf-16-le", "utf-16-be"):
            if head.decode(encoding, "replace").count("\n") == lines:
                return encoding
    return None
