"""`mr-dask plan`."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from mr_dask.cli.options import InputOptions, SplitOptions, flag_of, given, panel
from mr_dask.cli.terminal import print_bytes, show
from mr_dask.core.errors import UsageError

_hypothetical = panel("A file that does not exist")


@dataclass(frozen=True)
class HypotheticalOptions:
    size: Annotated[
        str | None, _hypothetical("--size", "SIZE", "Compare ways to cut a file of this size.")
    ] = None
    nodes: Annotated[
        int | None,
        _hypothetical("--nodes", "N", "Its blocks go to these in turn. Default: 3.", min=1),
    ] = None
    replicas: Annotated[
        int | None, _hypothetical("--replicas", "N", "Copies of each block. Default: 1.", min=1)
    ] = None
    parts: Annotated[
        int | None,
        _hypothetical("--parts", "N", "Even parts to compare. Default: one a node.", min=1),
    ] = None


def plan(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH...]", help="Files, folders, globs or URLs.")
    ] = None,
    *,
    job: Annotated[
        str | None, typer.Option(metavar="FILE.py[:NAME]", help="Plan this job's own input.")
    ] = None,
    cores: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Default: this machine's.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", metavar="", help="Print every split, as JSON.")
    ] = False,
    splitting: SplitOptions,
    reading: InputOptions,
    hypothetical: HypotheticalOptions,
) -> None:
    """Show how an input would be split, without starting a cluster.

    For example: mr-dask plan 'logs/*.gz' --cores 16, or mr-dask plan --size 300MiB --nodes 3
    """
    if hypothetical.size is not None:
        if paths or job or given(reading) or splitting.combine:
            raise UsageError(
                "--size plans a file that does not exist.\n"
                "Leave out the paths, --job, --combine and the options for reading."
            )
        return _compare_layouts(hypothetical, splitting, cores, as_json)
    if unused := given(hypothetical):
        raise UsageError(f"{flag_of(min(unused))} describes an imagined file.\nGive its --size.")
    if not (paths or job):
        raise UsageError("There is nothing to plan.\nGive a path, --job or --size.")

    from mr_dask.cli.jobs import job_to_plan

    planned = job_to_plan(job, paths, reading, splitting).plan(cores)
    return _print_json(planned.to_json()) if as_json else show(str(planned))


def _compare_layouts(
    file: HypotheticalOptions, splitting: SplitOptions, cores: int | None, as_json: bool
) -> None:
    from mr_dask.protocol.hypothetical import plan_hypothetical
    from mr_dask.views.plan import comparison_text

    nodes = file.nodes or 3
    layout: dict[str, Any] = given(splitting) | {"nodes": nodes, "replicas": file.replicas or 1}
    layout |= {"length": file.size, "parallelism": cores}
    if as_json:
        _print_json(plan_hypothetical(**layout, even_parts=file.parts).to_json())
    else:
        even = plan_hypothetical(**layout, even_parts=file.parts or nodes)
        show(comparison_text(plan_hypothetical(**layout), even, nodes))


def _print_json(document: str) -> None:
    print_bytes([document.encode(), b"\n"])
