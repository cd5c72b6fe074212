"""Lines that hold a key and a value, as TextOutputFormat writes them."""

from typing import Unpack

from mr_dask.formats.text_input import TextInputFormat
from mr_dask.protocol.file_input import FileOptions, Paths


class KeyValueTextInputFormat(TextInputFormat):
    """The text before and after a line's first separator. Without one, the value is empty.

    The other arguments are TextInputFormat's.
    """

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
