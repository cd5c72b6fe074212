"""A sweep's two pictures. They use no pyplot, so they need no display and keep no global state."""

from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mr_dask.core.sizes import format_size
from mr_dask.protocol.file_input import AUTO
from mr_dask.tuning.points import Point, measured, name_of, widest
from mr_dask.views.timeline import lay_out
from mr_dask.views.wording import counted, format_seconds

_COLOURS = {"map": "#3b75af", "reduce": "#e1812c"}
_OTHER = "#999999"
_MOST_LANES = 32
# Without division, and with it.
_LINES: dict[bool, dict[str, Any]] = {
    False: {"linestyle": "--", "marker": "o", "markerfacecolor": "white"},
    True: {"linestyle": "-", "marker": "o"},
}


def plot_times(points: Sequence[Point]) -> Figure:
    """Time against block size, beside speed-up against workers."""
    figure = Figure(figsize=(11, 4.4), dpi=130, layout="constrained")
    times, speedups = figure.subplots(1, 2, width_ratios=(3, 2))
    _draw_times(times, points)
    _draw_speedups(speedups, points)
    for axes in (times, speedups):
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        axes.grid(axis="y", alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=9, ncols=2, loc="lower left")
    keys = [
        Line2D([], [], color="black", label=label, **_LINES[divided])
        for divided, label in ((False, "without division"), (True, "with division"))
        if any(point.divided == divided for point in points)
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_times(axes: Axes, points: Sequence[Point]) -> None:
    sizes = sorted({point.block_size for point in points if not point.auto})
    ticks: dict[float, str] = {size: format_size(size) for size in sizes}
    # "auto" has no one size, so it stands apart.
    auto_at = sizes[-1] * max((sizes[-1] / sizes[0]) ** 0.25, 2) if sizes else 1
    for number, workers in enumerate(sorted({point.workers for point in points})):
        ours = [point for point in points if point.workers == workers]
        label = counted(workers, "worker") + " (too few cores)" * ours[0].crew.is_crowded
        axes.plot([], [], color=f"C{number}", linewidth=6, label=label)
        for divided, auto in {(point.divided, point.auto) for point in ours}:
            line = [point for point in ours if (point.divided, point.auto) == (divided, auto)]
            axes.errorbar(
                [auto_at if auto else point.block_size for point in line],
                [point.seconds for point in line],
                yerr=[
                    [point.seconds - min(point.times) for point in line],
                    [max(point.times) - point.seconds for point in line],
                ],
                color=f"C{number}",
                capsize=3,
                **_LINES[divided],
            )
            ticks |= {auto_at: AUTO} if auto else {}
    axes.set_xscale("log", base=2)
    axes.set_xticks(list(ticks), ticks.values())
    axes.minorticks_off()
    axes.set(xlabel="Block size", ylabel="Seconds (median, quickest and slowest)")
    axes.set_title("Time against block size", loc="left")


def _draw_speedups(axes: Axes, points: Sequence[Point]) -> None:
    counts = sorted({point.workers for point in points})
    axes.plot(counts, [count / counts[0] for count in counts], ":", color=_OTHER, label="ideal")
    sizes = list(dict.fromkeys(point.size for point in points))
    for number, size in enumerate(sizes):
        colour = colormaps["viridis"](0.85 * number / max(len(sizes) - 1, 1))
        axes.plot([], [], color=colour, linewidth=6, label=name_of(size))
        ours = [point for point in points if point.size == size]
        for divided in {point.divided for point in ours}:
            line = {counts[0]: 1.0} | {
                it.workers: it.speedup for it in ours if it.divided == divided
            }
            axes.plot(list(line), list(line.values()), color=colour, **_LINES[divided])
    axes.set_xticks(counts)
    axes.set(xlabel="Workers", ylabel=f"Times as fast as on {counted(counts[0], 'worker')}")
    axes.set_title("Speed-up against workers", loc="left")


def plot_timelines(points: Sequence[Point]) -> Figure:
    """The tasks of a typical run at each block size, on one time axis."""
    row = measured(widest(points))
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
