"""What is known of the output that one attempt has stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

PIECES = "pieces"


@dataclass(frozen=True)
class Piece:
    """A whole task's output, or that of one piece of a divided task. It is stored as JSON.

    Attributes:
        name: Of its file: the run's id and the attempt's serial.
        sections: The size and checksum of each part of that file: what the sinks told the driver,
            pickled; then each part file; then any map output.
        routing: A digest of the Routing that its map output was partitioned by.
        counters: One for each step; `bad_records`, `numbers` and `allowances` likewise.
        numbers: The task's number, where the step has asked for it.
        allowances: Its max_bad_records, and whether it ran into that and went on.
        code: The places in the run's SharedCode that its pickles may refer to, with their names.
        doubt: Why no other run may use it.
    """

    name: str
    sections: Sequence[tuple[int, int]]
    digest: int
    routing: str
    counters: Sequence[Mapping[str, int]]
    bad_records: Sequence[Sequence[tuple[str | None, int | None, str]]]
    heaviest_keys: Sequence[tuple[str, int]]
    numbers: Sequence[int | None]
    allowances: Sequence[tuple[int, bool]]
    code: Sequence[tuple[int, str | None]]
    doubt: str | None

    @property
    def run_id(self) -> str:
        return self.name.partition("-")[0]
