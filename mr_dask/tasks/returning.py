"""The pairs of a job that has no output, on their way back to the client."""

from collections.abc import Iterable

from mr_dask.core.errors import UsageError
from mr_dask.core.functions import Pair
from mr_dask.core.sizes import format_size
from mr_dask.kernel.values import encode_values
from mr_dask.tasks.shipping.pickling import SharedCode


def encode_records(pairs: Iterable[Pair], code: SharedCode, limit: int) -> bytes:
    """Each is encoded as it comes, and so keeps the state that it was yielded in."""
    if (records := encode_values(pairs, code, limit)) is None:
        raise result_too_large(limit)
    return records


def result_too_large(limit: int) -> UsageError:
    return UsageError(
        f"The job's records take more than {format_size(limit)}, which is too much to return.\n"
        "Give the job an output, or raise the setting mr-dask.max-result-size."
    )
