"""Short digests of outputs, so that engines can be compared however they cut their parts."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import xxhash


class WrongAnswerError(Exception):
    """A run's output is not the expected one, so its time means nothing."""


def expect(found: object, expected: object, what: str) -> None:
    if found != expected:
        raise WrongAnswerError(f"{what}: expected {expected}, found {found}.")


def parts(output: Path) -> list[Path]:
    return sorted(output.glob("part-*"))


def chunks(files: Iterable[Path]) -> Iterator[bytes]:
    for file in files:
        with file.open("rb") as stream:
            while chunk := stream.read(1 << 20):
                yield chunk


def lines(files: Iterable[Path]) -> Iterator[bytes]:
    for file in files:
        with file.open("rb") as stream:
            yield from stream


def ordered_digest(pieces: Iterable[bytes]) -> str:
    """Equal for equal bytes, wherever they were cut."""
    digest = xxhash.xxh3_64()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def unordered_digest(items: Iterable[bytes]) -> str:
    """Equal for the same items in any order."""
    return f"{sum(map(xxhash.xxh3_64_intdigest, items)):x}"


def in_order(output: Path) -> str:
    return ordered_digest(chunks(parts(output)))


def in_any_order(output: Path) -> str:
    return unordered_digest(lines(parts(output)))
