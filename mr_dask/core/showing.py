"""Users' keys and values, as messages and reports show them."""

import math
import reprlib
import sys

from mr_dask.core.keys import Descending


class _Brief(reprlib.Repr):
    def repr1(self, x: object, level: int) -> str:
        try:
            if isinstance(x, Descending):
                return f"Descending({self.repr1(x.value, level)})"
            # reprlib would first spell out the whole of these, at four characters to a byte.
            if isinstance(x, bytes | bytearray) and len(x) > 2 * self.maxother:
                x = x[: self.maxother] + x[-self.maxother :]
            # Python may refuse to write out a longer one.
            if isinstance(x, int) and x.bit_length() > 3 * sys.int_info.str_digits_check_threshold:
                return f"<int near {'-' * (x < 0)}10**{math.log10(abs(x)):.0f}>"
            return super().repr1(x, level)
        except Exception:  # reprlib goes by a type's name, and so mistakes a user's own `array`.
            return f"<{type(x).__name__}>"


def brief(value: object, width: int = 30) -> str:
    """A short repr. It never raises, so it cannot take the place of the error that it is for."""
    shower = _Brief()
    shower.maxstring = shower.maxother = width
    shower.maxdict = max(shower.maxdict, width // 10)
    return shower.repr(value)
