"""Several inputs for one job."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from mr_dask.core.errors import UsageError
from mr_dask.core.functions import AnyMapper


@dataclass(frozen=True, init=False)
class MultipleInputs:
    """Pairs of an InputFormat or Job and the mapper for it, as a join needs.

    Each mapper stands in for the job's; where it is None, the job's own is used. A key's values
    come in the order of the inputs.
    """

    inputs: tuple[tuple[Any, AnyMapper | None], ...]

    def __init__(self, inputs: Iterable[tuple[Any, AnyMapper | None]]) -> None:
        given = tuple(inputs) if isinstance(inputs, Iterable) else ()
        if not given or any(not isinstance(pair, tuple | list) or len(pair) != 2 for pair in given):
            raise UsageError(
                "MultipleInputs needs at least one input, each with its mapper.\n"
                "Write MultipleInputs([(format, mapper), (other_format, other_mapper)])."
            )
        object.__setattr__(self, "inputs", tuple((source, mapper) for source, mapper in given))
