"""Finds the commas between an array's items, a block at a time and with no parsing."""

import numpy

_OPENS, _CLOSES, _QUOTE, _COMMA = 1, -1, 2, 3
_KIND_OF = dict(zip(b'[{]}",', (_OPENS, _OPENS, _CLOSES, _CLOSES, _QUOTE, _COMMA), strict=True))
_KINDS = bytes(_KIND_OF.get(byte, 0) % 256 for byte in range(256))


class ItemEnds:
    """It starts where an item does."""

    def __init__(self) -> None:
        self.is_closed = False
        self._depth = 0
        self._in_string = self._is_escaped = False

    def within(self, piece: bytes) -> list[int]:
        """The places of the array's own commas in the next bytes, and of its closing bracket."""
        if self._is_escaped:
            piece = b"_" + piece[1:]
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._is_escaped = piece.endswith(b"\\")
        kinds = numpy.frombuffer(piece.translate(_KINDS), numpy.int8)
        if not len(places := numpy.flatnonzero(kinds != 0)):
            return []
        kinds = kinds[places]
        is_quote = kinds == _QUOTE
        in_string = numpy.logical_xor.accumulate(is_quote) ^ self._in_string
        self._in_string = bool(in_string[-1])
        outside = ~(in_string | is_quote)
        places, kinds = places[outside], kinds[outside]
        if not len(places):
            return []
        is_comma = kinds == _COMMA
        depths = numpy.cumsum(kinds * ~is_comma, dtype=numpy.int64) + self._depth
        self._depth = int(depths[-1])
        ends = is_comma & (depths == 0)
        if (is_beyond := depths < 0).any():
            self.is_closed, closing = True, is_beyond.argmax()
            ends[closing], ends[closing + 1 :] = True, False
        found: list[int] = places[ends].tolist()
        return found
