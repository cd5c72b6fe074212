"""The race's programs, one for each engine.

Each is run as `PROGRAM JOB INPUT CORES BLOCK_BYTES OUTPUT...`. It starts its engine, does the job
once for each OUTPUT folder, and prints the seconds of each, which leave out the engine's start.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Order:
    job: str
    input: Path
    cores: int
    block_size: int
    outputs: list[Path]

    @classmethod
    def from_command_line(cls) -> "Order":
        job, source, cores, block_size, *outputs = sys.argv[1:]
        return cls(job, Path(source), int(cores), int(block_size), list(map(Path, outputs)))

    def time_each(self, write: Callable[[Path], object]) -> None:
        for output in self.outputs:
            began = time.perf_counter()
            write(output)
            print(time.perf_counter() - began)
