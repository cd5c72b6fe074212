"""Lines that hold a key and a value, as TextOutputFormat writes them."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Unpack

from mr_dask.core.errors import InputError
from mr_dask.core.sizes import KIB
from mr_dask.formats.csv.delimiter import USUAL_DELIMITERS
from mr_dask.formats.text_input import TextInputFormat
from mr_dask.protocol.file_input import FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext

logger = logging.getLogger(__name__)

_SAMPLE_SIZE = 4 * KIB


class KeyValueTextInputFormat(TextInputFormat):
    """The text before and after a line's first separator. Without one, the value is empty.

    The other arguments are TextInputFormat's.
    """

    _joins_lines = False

    def __init__(
        self,
        paths: Paths,
        separator: str | bytes = "\t",
        *,
        delimiter: str | bytes | None = None,
        encoding: str | None = "utf-8",
        errors: str = "strict",
        **options: Unpack[FileOptions],
    ) -> None:
        super().__init__(paths, delimiter, encoding, errors, **options)
        self.separator = separator
        self._set_marks(separator or "")

    def get_splits(self, context: PlanContext) -> Sequence[FileSplit]:
        splits = super().get_splits(context)
        if not context.estimate and (first := next((s for s in splits if s.length), None)):
            # The file's own task reports its faults, or gets past them by trying again.
            with suppress(InputError, OSError), replace(first, length=0, whole=False).open() as top:
                self._warn_of_another_separator(top.read(_SAMPLE_SIZE), first.path)
        return splits

    def _warn_of_another_separator(self, head: bytes, path: str) -> None:
        if self._separator and self._separator not in head:
            lines = [line for line in head.splitlines()[:-1] or [head] if line.strip()]
            for mark in USUAL_DELIMITERS:
                if lines and all(ord(mark) in line for line in lines):
                    logger.warning(
                        "%s: its first lines have no %r, so each is a key with an empty value.\n"
                        "If %r ends the key, give it as the separator (--separator).",
                        *(path, self.separator, mark),
                    )
                    return
