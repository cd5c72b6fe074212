"""What a job asks for, and the chain that it forms with the jobs that feed it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

from mr_dask.core.functions import AnyMapper, AnyReducer
from mr_dask.formats.join import Join, match_sides, sides_of
from mr_dask.formats.multiple_inputs import MultipleInputs
from mr_dask.output_checks import Places, places_of
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.output import OutputFormat

J = TypeVar("J", bound="JobDescription")


@dataclass(frozen=True, eq=False)
class JobDescription:
    """A Job's arguments.

    Attributes:
        input: An InputFormat, MultipleInputs, a Join, or another Job.
        mapper: `mapper(key, value)` yields pairs. Without one, records pass as they are.
        reducer: `reducer(key, values)` yields pairs; or an Aggregator. Without one, pairs are
            only sorted.
        output: Without one, the pairs come back in `result.records`.
        combiner: Like a reducer, but run on each map's output, and it must keep its key.
        partitioner: `partitioner(key, num_reducers)` picks a key's reducer.
        num_reducers: 0 for no shuffle. By default, one for each 64 MiB of input, up to 1,024.
        group_prefix: Partition and group tuple keys on this many of their first fields.
        files: Files and folders for every worker; see `task_context().file`.
        max_attempts: How often a task may fail before the job does.
        speculative: Give stragglers a second attempt, which repeats their side effects.
        max_bad_records: How many records may be skipped for not parsing, or for making the
            mapper raise.
        divide: Whether a running task gives part of its work to an idle core. By default, if it
            keeps no state. True is your word that no result depends on where it is cut.
        side_outputs: More outputs, by name, for `task_context().write`.
        resources: Dask's worker resources that each task needs, such as `{"GPU": 1}`.
        mapper_threads: How many calls of the mapper a task makes at once. More than 1 is your
            word that it is thread-safe.
    """

    input: InputFormat[Any, Any] | MultipleInputs | Join | JobDescription
    mapper: AnyMapper | None = None
    reducer: AnyReducer | None = None
    output: OutputFormat[Any, Any] | None = None
    _: KW_ONLY
    combiner: AnyReducer | None = None
    partitioner: Callable[[Any, int], int] | None = None
    num_reducers: int | None = None
    group_prefix: int | None = None
    name: str | None = None
    files: Sequence[str | os.PathLike[str]] = ()
    max_attempts: int = 4
    speculative: bool = False
    max_bad_records: int = 0
    divide: bool | None = None
    side_outputs: Mapping[str, OutputFormat[Any, Any]] = field(default_factory=dict)
    resources: Mapping[str, float] = field(default_factory=dict)
    mapper_threads: int = 1

    @cached_property
    def _inputs(self) -> list[tuple[Any, Any]]:
        given = (
            self.input.inputs if isinstance(self.input, MultipleInputs) else [(self.input, None)]
        )
        return [
            (
                _JoiningJob.of(source, self) if isinstance(source, Join) else source,
                self.mapper if mapper is None else mapper,
            )
            for source, mapper in given
        ]

    @cached_property
    def _places(self) -> Places:
        """Each job's is made as the job is, so that a long chain is not walked again and again."""
        sources = [source for source, _ in self._inputs]
        earlier = [each._places for each in sources if isinstance(each, JobDescription)]
        outputs: dict[str | None, Any] = {None: self.output}
        return places_of(self, outputs | dict(self.side_outputs), sources, earlier)


class _JoiningJob(JobDescription):
    """What a Join stands for: a shuffle of both sides, the right first."""

    @classmethod
    def of(cls, join: Join, reader: JobDescription) -> _JoiningJob:
        """It reads and maps the sides, so it takes the options for that from the Join's reader."""
        shared = "files", "max_attempts", "speculative", "max_bad_records", "divide"
        return cls(
            MultipleInputs(sides_of(join)[::-1]),
            reducer=partial(match_sides, join.how),
            name="join",
            **{name: getattr(reader, name) for name in shared},
        )


def is_join(job: object) -> bool:
    return isinstance(job, _JoiningJob)


def inputs_of(job: JobDescription) -> list[tuple[Any, Any]]:
    """Each format or job that this one reads, with the mapper for it."""
    return job._inputs


def places_in_chain(last: JobDescription) -> Places:
    return last._places


def in_order(last: J) -> list[J]:
    """Each job once, after those that it reads. Chains can be longer than Python's stack."""
    ordered: dict[int, J] = {}
    stack = [last]
    while stack:
        feeding = (source for source, _ in inputs_of(stack[-1]))
        unseen = [s for s in feeding if not isinstance(s, InputFormat) and id(s) not in ordered]
        if unseen:
            stack.append(unseen[0])
        else:
            job = stack.pop()
            ordered[id(job)] = job
    return list(ordered.values())


def rewrite_chain(
    last: J, change_job: Callable[[J], J], change_format: Callable[[Any], Any] = lambda same: same
) -> J:
    """A chain with each job and each input format changed once, however many jobs read it."""
    changed: dict[int, Any] = {}

    def new(source: Any) -> Any:
        if isinstance(source, Join):
            left, right = ((new(each), mapper) for each, mapper in sides_of(source))
            return Join(left, right, source.how)
        if id(source) not in changed:
            changed[id(source)] = change_format(source)
        return changed[id(source)]

    for job in in_order(last):
        if is_join(job):
            continue
        if isinstance(job.input, MultipleInputs):
            source = MultipleInputs((new(each), mapper) for each, mapper in job.input.inputs)
        else:
            source = new(job.input)
        changed[id(job)] = rewritten = change_job(replace(job, input=source))
    return rewritten


def with_outputs(last: J, stand_in: Callable[[Any], OutputFormat[Any, Any]]) -> J:
    """A chain in which `stand_in` has replaced each output and side output that there was."""

    def change(job: J) -> J:
        sides = {name: stand_in(output) for name, output in job.side_outputs.items()}
        output = None if job.output is None else stand_in(job.output)
        return replace(job, output=output, side_outputs=sides)

    return rewrite_chain(last, change)
