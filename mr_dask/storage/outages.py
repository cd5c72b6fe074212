"""Which failures of a store may pass, and waiting for them to."""

import errno
import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from mr_dask.core.errors import MapReduceError
from mr_dask.storage.location import describe_failure

T = TypeVar("T")

# Long enough for a server to restart or fail over.
PATIENCE_SECONDS = 300.0
_FIRST_DELAY_SECONDS = 0.1
_LONGEST_DELAY_SECONDS = 5.0

_LASTING_NUMBERS = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG),
    *(errno.ENOSYS, errno.ENOTSUP, errno.EXDEV),
}
_WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
_WRONG_CALL = (TypeError, ValueError, LookupError, AttributeError, NotImplementedError)

logger = logging.getLogger(__name__)


def is_refusal(error: Exception) -> bool:
    """Whether the store has answered that it will not, or cannot, take what it is given."""
    # gcsfs gives a 403 no type of its own.
    is_forbidden = isinstance(error, PermissionError) or str(error).startswith("Forbidden")
    return is_forbidden or getattr(error, "errno", 0) in _LASTING_NUMBERS


def may_pass(error: Exception) -> bool:
    """Each client has errors of its own for an outage, so this knows only those that are none."""
    if isinstance(error, OSError):
        return not is_refusal(error) and not isinstance(error, _WRONG_PATH)
    return not isinstance(error, (MapReduceError, *_WRONG_CALL))


class Patience:
    """Repeats a step while the store at `url` is failing.

    A request that seemed to fail may have been carried out, so a step must bear being repeated
    from any point.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._ended = threading.Event()

    def __call__(self, step: Callable[[], T]) -> T:
        deadline, delay = None, _FIRST_DELAY_SECONDS
        while True:
            try:
                return step()
            except Exception as error:
                if not may_pass(error) or self._ended.is_set():
                    raise
                if deadline is None:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                    message = "%s is failing (%s). Trying again for up to %g s."
                    logger.warning(message, self._url, describe_failure(error), PATIENCE_SECONDS)
                if time.monotonic() >= deadline or self._ended.wait(delay):
                    self.end()
                    raise
            delay = min(2 * delay, _LONGEST_DELAY_SECONDS)

    def end(self) -> None:
        """From now on each step gets one try. Any thread may call this."""
        self._ended.set()
