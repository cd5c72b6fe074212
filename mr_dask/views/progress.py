"""A running job's progress, in words and as a notebook's cell."""

from mr_dask.core.history import Progress, StageProgress
from mr_dask.core.sizes import format_size
from mr_dask.views.wording import counted, one_line


def _fraction_done(stage: StageProgress) -> float:
    """By bytes, or by tasks where the splits have no length. To have read all is not to be done."""
    if stage.tasks_done == stage.tasks_total:
        return 1.0
    if stage.bytes_total:
        return min(0.99, stage.bytes_done / stage.bytes_total)
    return stage.tasks_done / stage.tasks_total


def _label(stage: StageProgress, progress: Progress) -> str:
    is_chain = any(other.job != stage.job for other in progress.stages)
    return f"{one_line(stage.job, 20)} {stage.kind}" if is_chain else stage.kind


def _detail(stage: StageProgress) -> str:
    tasks = f"{stage.tasks_done:,} of {counted(stage.tasks_total, 'task')}"
    if stage._repeats:
        tasks += f", {stage._repeats:,} run again"
    if not stage.bytes_total:
        return tasks
    return f"{format_size(stage.bytes_done)} of {format_size(stage.bytes_total)}, {tasks}"


def stage_rows(progress: Progress) -> list[tuple[str, float, str]]:
    """Each stage's label, fraction done and detail."""
    return [
        (_label(stage, progress), _fraction_done(stage), _detail(stage))
        for stage in progress.stages
    ]


def progress_line(progress: Progress) -> str:
    rows = stage_rows(progress)
    return " | ".join(f"{label} {int(100 * done)}% ({detail})" for label, done, detail in rows)


def progress_html(progress: Progress, seconds: float | None = None) -> str:
    from mr_dask.views.html import render

    return render("progress", progress=progress, rows=stage_rows(progress), seconds=seconds)
