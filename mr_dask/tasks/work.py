"""What an attempt's source and sinks are given to work with."""

from contextlib import ExitStack
from dataclasses import dataclass

from mr_dask.tasks.messages import Assignment, Outcome
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.workspace import Workspace


@dataclass
class Work:
    """`closing` unwinds as the attempt ends. `budget` is the memory of its source, or of a sink."""

    assignment: Assignment
    workspace: Workspace
    monitor: Monitor
    outcome: Outcome
    closing: ExitStack
    budget: int
