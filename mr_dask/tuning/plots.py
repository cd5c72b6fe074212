"""A sweep's two pictures. They use no pyplot, so they need no display and keep no global state."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mr_dask.core.sizes import format_size
from mr_dask.tuning.advice import Recommendation
from mr_dask.tuning.points import Point, widest
from mr_dask.views.timeline import lay_out
from mr_dask.views.wording import counted, format_seconds

_COLOURS = {"map": "#3b75af", "reduce": "#e1812c"}
_OTHER = "#999999"
_MOST_LANES = 32


def plot_times(points: Sequence[Point], advice: Recommendation) -> Figure:
    """Time against block size, with a line for each worker count."""
    figure = Figure(figsize=(8, 4.8), dpi=130, layout="constrained")
    axes = figure.subplots()
    for workers in sorted({point.workers for point in points}):
        line = [point for point in points if point.workers == workers]
        is_crowded = line[0].crew.is_crowded
        axes.errorbar(
            [point.block_size for point in line],
            [point.seconds for point in line],
            yerr=[
                [point.seconds - min(point.times) for point in line],
                [max(point.times) - point.seconds for point in line],
            ],
            fmt="o--" if is_crowded else "o-",
            capsize=3,
            label=counted(workers, "worker") + (" (too few cores)" if is_crowded else ""),
        )
    axes.axvline(advice.block_size, color=_OTHER, linestyle=":", label="recommended")
    sizes = sorted({point.block_size for point in points})
    axes.set_xscale("log", base=2)
    axes.set_xticks(sizes, map(format_size, sizes))
    axes.minorticks_off()
    axes.set_ylim(bottom=0)
    axes.set(xlabel="Block size", ylabel="Seconds (median, quickest and slowest)")
    axes.set_title("Time against block size", loc="left")
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def plot_timelines(points: Sequence[Point]) -> Figure:
    """The tasks of a typical run at each block size, on one time axis."""
    row = widest(points)
    height = 0.65 + 0.22 * min(row[0].crew.slots, 12)
    figure = Figure(figsize=(10, 0.9 + height * len(row)), dpi=130, layout="constrained")
    panels = figure.subplots(len(row), sharex=True, squeeze=False)[:, 0]
    for axes, point in zip(panels, row, strict=True):
        _draw_timeline(axes, point)
    panels[-1].set_xlim(0, 1.01 * max(point.typical.seconds for point in row))
    panels[-1].set_xlabel(
        "Seconds. Each lane is a worker's thread, which is idle where it is blank."
    )
    legend = [Patch(color=colour, label=kind) for kind, colour in _COLOURS.items()]
    legend.append(Patch(color=_OTHER, label="scan, sample or repeated work"))
    figure.legend(handles=legend, loc="outside upper right", ncols=3, frameon=False)
    return figure


def _draw_timeline(axes: Axes, point: Point) -> None:
    lanes = [lane for worker in lay_out(point.typical).workers.values() for lane in worker]
    for number, lane in enumerate(lanes[:_MOST_LANES]):
        axes.broken_barh(
            [(bar.start, bar.end - bar.start) for bar in lane],
            (number - 0.4, 0.8),
            facecolors=[_COLOURS.get(bar.style, _OTHER) for bar in lane],
            edgecolor="white",
            linewidth=0.3,
        )
    axes.axvline(point.typical.seconds, color="black", linewidth=1)
    # A worker that got no task has no lane of its own, and it is the one to see.
    shown = min(max(len(lanes), point.crew.slots), _MOST_LANES)
    axes.set(ylim=(shown - 0.4, -0.6), yticks=[])
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(
        f"{point}: {counted(point.splits, 'split')}, {format_seconds(point.typical.seconds)}, "
        f"cores {point.core_utilisation:.0%} used",
        loc="left",
        fontsize=10,
    )
