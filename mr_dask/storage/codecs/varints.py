"""Numbers stored seven bits to a byte, lowest first, as xz and Protocol Buffers have them."""

from collections.abc import Iterable, Iterator


def read_varints(data: Iterable[int]) -> Iterator[int]:
    """Takes no byte from `data` beyond the number that it gives."""
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80 or shift > 63:
            yield number
            number = shift = 0
