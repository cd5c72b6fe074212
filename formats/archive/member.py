"""One file in an archive."""

from typing import NamedTuple

from mr_dask.storage.codecs.piece_stream import Resume


class Member(NamedTuple):
    """`resume` gives its bytes, until the next member is asked for."""

    name: str
    size: int
    resume: Resume
    # For a hard link, which has no bytes of its own.
    same_as: str | None = None
