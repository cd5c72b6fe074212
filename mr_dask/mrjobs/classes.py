"""Finding the MRJob in a script, and asking it what it is made of."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mr_dask.core.errors import UsageError


@dataclass(frozen=True)
class JobClass:
    """`script` has `kind` under `name`."""

    script: Path
    name: str
    kind: Any

    def instance(self, arguments: Sequence[str]) -> Any:
        try:
            return self.kind(list(arguments))
        except ValueError as error:
            raise UsageError(
                f"{self.name}: {error}.\nIts own arguments follow `--`, and `-- --help` lists them."
            ) from None


def find_job_class(script: Path, namespace: Mapping[str, Any], name: str) -> JobClass | None:
    """The one that is named; or else the one that the script runs, or its only one."""
    base = getattr(sys.modules.get("mrjob.job"), "MRJob", None)
    found = {
        each: kind
        for each, kind in namespace.items()
        if base and isinstance(kind, type) and issubclass(kind, base) and kind is not base
    }
    own = [each for each, kind in found.items() if kind.__module__ == namespace["__name__"]]
    for each in own:
        # mrjob would look for the script's module, which is not kept.
        found[each].mr_job_script = staticmethod(lambda: str(script))  # type: ignore[attr-defined]
    if name or not found:
        return JobClass(script, name, found[name]) if name in found else None
    calls = re.findall(rb"^[^#\n]*?\b(\w+)(?:\(\))?\.run\(\)", script.read_bytes(), re.MULTILINE)
    names = [each for each in found if each.encode() in calls] or own
    if len(names) > 1:
        raise UsageError(
            f"{script} has several MRJob classes ({', '.join(names)}).\nName one, as {script}:NAME."
        )
    return JobClass(script, names[0], found[names[0]]) if names else None
