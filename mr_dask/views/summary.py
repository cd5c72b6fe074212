"""A run's headline figures, which the terminal, the notebook and the report all show."""

from collections import Counter

from mr_dask.core.history import JobHistory, without_guests
from mr_dask.core.sizes import format_size
from mr_dask.views.bottlenecks import find_bottlenecks, find_left_whole
from mr_dask.views.wording import common_folder, counted, format_seconds, one_line

_COUNTERS_SHOWN = 50


def headline(result: JobHistory) -> str:
    outcome = "stopped after" if result.error else "finished in"
    return f"{result.name} {outcome} {format_seconds(result.seconds)}"


def key_figures(result: JobHistory) -> dict[str, str]:
    """Text by label, for the whole chain."""
    tasks = without_guests(task for stage in result.stages for task in stage.tasks)
    attempts = without_guests(attempt for stage in result.stages for attempt in stage.attempts)
    kinds = Counter(task.kind for task in tasks)
    read, shuffled = (
        sum(task.input_bytes for task in tasks if task.kind == kind) for kind in ("map", "reduce")
    )
    figures = {
        "Input": format_size(read),
        "Tasks": f"{counted(kinds['map'], 'map')} and {counted(kinds['reduce'], 'reducer')} "
        f"on {counted(result._slots, 'core')}",
    }
    if result.error:
        figures = {f"{label} done": text for label, text in figures.items()}
    elif result.seconds:
        figures["Input"] += f" at {format_size(read // result.seconds)}/s"
    if divided := [task._pieces for task in tasks if task._pieces > 1]:
        figures["Divided"] = f"{counted(len(divided), 'task')} into {sum(divided):,} pieces"
    if kinds["reduce"]:
        figures["Shuffle"] = format_size(shuffled)
    if result._not_reused is not None:
        reused = Counter(task.kind for task in tasks if task.counters.get("REUSED_TASKS"))
        figures["Reused"] = (
            f"{counted(reused['map'], 'map')} and {counted(reused['reduce'], 'reducer')}"
        )
        if result._not_reused:
            figures["Reused"] += f"; the rest ran, as {'; '.join(result._not_reused)}"
    if failures := sum(attempt.status in ("failed", "lost") for attempt in attempts):
        figures["Failures"] = counted(failures, "attempt")
    if reasons := Counter(filter(None, (attempt._why_repeated for attempt in attempts))):
        [(reason, _)] = reasons.most_common(1)
        cause = ("most often: " if len(reasons) > 1 else "") + one_line(reason, 100)
        figures["Repeated"] = f"{counted(reasons.total(), 'finished task')} ({cause})"
    if skipped := sum(stage.counters["BAD_RECORDS"] for stage in result.stages):
        figures["Skipped"] = counted(skipped, "bad record")
    if result.output_files:
        figures["Output"] = _describe_files(result.output_files)
    elif result.records:
        figures["Output"] = counted(len(result.records), "record")
    return figures


def summary_text(result: JobHistory) -> str:
    """The closing summary of a run on the command line."""
    lines = [headline(result)]
    lines += [f"  {label:<9}{text}" for label, text in key_figures(result).items()]
    for stage in result.stages:
        lines.append(f"Counters of {stage.name}" if result._earlier else "Counters")
        lines += counter_lines(stage.counters)
    worst = [*find_bottlenecks(result)[:1], find_left_whole(result)]
    for finding in dict.fromkeys(filter(None, worst)):
        lines += [f"{finding.title}. {finding.evidence}", finding.remedy]
    return "\n".join(lines)


def counter_lines(counters: Counter[str]) -> list[str]:
    rows = [(one_line(name, 50), f"{value:,}") for name, value in sorted(counters.items()) if value]
    width = max((len(name + value) for name, value in rows), default=0) + 2
    lines = [f"  {name}{value:>{width - len(name)}}" for name, value in rows[:_COUNTERS_SHOWN]]
    if len(rows) > _COUNTERS_SHOWN:
        lines.append(f"  and {len(rows) - _COUNTERS_SHOWN:,} more, which --report shows")
    return lines


def _describe_files(paths: list[str]) -> str:
    if len(paths) == 1:
        return paths[0]
    return f"{len(paths):,} files in {common_folder(paths)}"
