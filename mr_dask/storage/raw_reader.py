"""What io.BufferedReader asks of the seekable file beneath it."""

import io


class RawReader(io.RawIOBase):
    """A subclass gives `seek` and `readinto`, and keeps `_position`."""

    _position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position
