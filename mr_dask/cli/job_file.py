"""Finding the job in a user's Python file."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from mr_dask.core.errors import MapReduceError, UsageError
from mr_dask.job import Job
from mr_dask.mrjobs.classes import JobClass, find_job_class
from mr_dask.running import refusal

_PARTS = ("mapper", "combiner", "reducer", "partitioner")
_MISNAMED = {"map": "mapper", "reduce": "reducer"}
_MODULE = "__mr_dask_job__"
_USE_A_GUARD = 'Put what it does as a script under `if __name__ == "__main__":`.'


def load_job_file(reference: str) -> Job | JobClass | dict[str, Any]:
    """What `FILE.py` or `FILE.py:NAME` defines: a Job, an MRJob, or a Job's parts by name."""
    file, _, name = (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    if not file.endswith(".py"):
        raise UsageError(
            f"There is no job called {reference!r}.\n"
            "Give wordcount, grep, sort, FILE.py or FILE.py:NAME."
        )
    namespace = _execute(Path(file))
    jobs = {name: value for name, value in namespace.items() if isinstance(value, Job)}
    if (name or "job") in jobs:
        return jobs[name or "job"]
    if len(jobs) == 1 and not name:
        return jobs.popitem()[1]
    if (name or not jobs) and (found := find_job_class(Path(file).resolve(), namespace, name)):
        return found
    if jobs or name:
        problem = f"has no Job named {name!r}" if name else "has several jobs"
        raise UsageError(
            f"{file} {problem} (it has: {', '.join(jobs) or 'none'}).\n"
            f"Name a Job at the file's top level, as {file}:NAME."
        )
    return _parts(file, namespace)


def _parts(file: str, namespace: dict[str, Any]) -> dict[str, Any]:
    for wrong, right in _MISNAMED.items():
        if getattr(namespace.get(wrong), "__module__", None) == _MODULE and right not in namespace:
            raise UsageError(
                f"{file} defines {wrong}, but no {right}.\n"
                f"Rename it to {right}, or add `{right} = None` if the job has none."
            )
    if not (parts := {part: namespace[part] for part in _PARTS if part in namespace}):
        raise UsageError(
            f"{file} defines no job.\n"
            "At its top level, make a Job, or define functions named mapper and reducer."
        )
    return parts


def _execute(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise UsageError(f"{file}: there is no such file.\nGive the path of a Python file.")
    path = file.resolve()
    sys.path.insert(0, str(path.parent))
    # A run would ignore the command's options, and write its output even under `plan`.
    token = refusal.set(f"The file runs a job while the command is loading it.\n{_USE_A_GUARD}")
    try:
        # No module is left behind, so the file's functions reach the workers by value.
        return runpy.run_path(str(path), run_name=_MODULE)
    except SystemExit:
        raise UsageError(f"{file} exited while it was being loaded.\n{_USE_A_GUARD}") from None
    except Exception as error:
        raise UsageError(_explain(error, file, path)) from None
    finally:
        refusal.reset(token)


def _explain(error: Exception, file: Path, path: Path) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != str(path):
        frames = frames.tb_next
    if frames and isinstance(error, MapReduceError):
        return f"{file}, line {frames.tb_lineno}: {error}"
    if isinstance(error, ModuleNotFoundError) and error.name in ("mrjob", "distutils", "pipes"):
        return f"{file} needs the module {error.name}.\nFor an MRJob, install mr-dask[mrjob]."
    users_part = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    return f"{file} could not be loaded.\n{users_part}"
