"""Time-outs that survive Ctrl-Z and a closed laptop."""

import time

_LONGEST_STEP_SECONDS = 1


class Stopwatch:
    """It must be read several times a second. A longer gap means that this process stood still."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._last, self._seconds = time.monotonic(), 0.0

    def read(self) -> float:
        last, self._last = self._last, time.monotonic()
        self._seconds += min(self._last - last, _LONGEST_STEP_SECONDS)
        return self._seconds
