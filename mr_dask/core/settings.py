"""Limits and time-outs. Each is `mr-dask.<name-with-dashes>` in Dask's configuration."""

from contextvars import ContextVar
from dataclasses import dataclass, field, fields
from typing import Any

from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import MIB, parse_size


def _parse_seconds(duration: Any, name: str) -> float:
    from dask.utils import parse_timedelta

    try:
        seconds = float(parse_timedelta(duration))
    except (ValueError, KeyError, IndexError, TypeError):
        seconds = -1
    if seconds < 0:
        raise UsageError(f"{name} cannot be {duration!r}.\nGive a duration like 30s or 10m.")
    return seconds


def _parse_count(count: Any, name: str) -> int:
    if not str(count).isdecimal() or int(count) < 1:
        raise UsageError(f"{name} cannot be {count!r}.\nGive a positive whole number.")
    return int(count)


_SIZE = {"parse": parse_size}
_SECONDS = {"parse": _parse_seconds}
_COUNT = {"parse": _parse_count}


@dataclass(frozen=True)
class Settings:
    """Read once per run on the client, so that every worker uses the same ones."""

    max_record_size: int = field(default=256 * MIB, metadata=_SIZE)
    max_result_size: int = field(default=256 * MIB, metadata=_SIZE)
    max_splits: int = field(default=1_000_000, metadata=_COUNT)
    read_buffer_size: int = field(default=MIB, metadata=_SIZE)
    task_memory: int | None = field(default=None, metadata=_SIZE)
    locality_wait: float = field(default=2, metadata=_SECONDS)
    task_timeout: float = field(default=600, metadata=_SECONDS)
    worker_timeout: float = field(default=120, metadata=_SECONDS)
    no_workers_timeout: float = field(default=600, metadata=_SECONDS)
    lease: float = field(default=60, metadata=_SECONDS)


# On a driver's thread: those of its run, whatever has been configured since.
settings_in_force: ContextVar[Settings] = ContextVar("settings")


def load_settings() -> Settings:
    if settings := settings_in_force.get(None):
        return settings
    import dask.config  # Importing dask takes longer than importing all of mr_dask.

    given = {}
    for setting in fields(Settings):
        name = "mr-dask." + setting.name.replace("_", "-")
        if (value := dask.config.get(name, None)) is not None:
            given[setting.name] = setting.metadata["parse"](value, name)
    return Settings(**given)
