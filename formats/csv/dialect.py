"""What the user says of CSV files, and the characters that mark rows and cells in one of them."""

from dataclasses import dataclass

from mr_dask.core.errors import UsageError
from mr_dask.kernel.csv_scan import State


@dataclass(frozen=True)
class Syntax:
    """What the scanner goes by."""

    delimiter: str
    quote: str | None
    escape: str | None
    strip_spaces: bool

    @property
    def states(self) -> list[State]:
        """Those that the scanner can reach."""
        states = [State.QUOTE_OPENS, State.UNQUOTED]
        if self.quote:
            states.append(State.QUOTED)
        if self.escape:
            states += [State.ESCAPED, State.QUOTED_ESCAPED] if self.quote else [State.ESCAPED]
        return states


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """CsvInputFormat's arguments, but `encoding` is that of the bytes that are scanned."""

    delimiter: str | None
    quote: str | None
    escape: str | None
    strip_spaces: bool
    header: bool
    skip_rows: int
    encoding: str
    errors: str

    def __post_init__(self) -> None:
        for name in ("header", "strip_spaces"):
            if not isinstance(value := getattr(self, name), bool):
                raise UsageError(f"{name} cannot be {value!r}.\nGive True or False.")
        if not isinstance(self.skip_rows, int) or self.skip_rows < 0:
            raise UsageError(f"skip_rows cannot be {self.skip_rows!r}.\nGive a number of lines.")
        for name, mark in (("quote", self.quote), ("escape", self.escape)):
            is_one_byte = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
            if mark is not None and (not is_one_byte or mark in (self.delimiter, *" \r\n")):
                raise UsageError(
                    f"{name} cannot be {mark!r}.\nGive None (--{name} none), or one ASCII "
                    "character other than the delimiter, a space or a line break."
                )

    def syntax(self, delimiter: str) -> Syntax:
        # Spark's users give the quote as the escape to mean that quotes are doubled.
        escape = None if self.escape == self.quote else self.escape
        return Syntax(delimiter, self.quote, escape, self.strip_spaces)
