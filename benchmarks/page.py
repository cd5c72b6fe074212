"""The tables and charts of the two pages of figures, written from the stored results."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.dividing import BLOCK_MEBIBYTES
from benchmarks.race import RUNNING, WHOLE
from benchmarks.suite import BENCHMARKS, describe
from benchmarks.wording import outcome, spread
from mr_dask.core.sizes import format_size

PUBLISHED = (
    Path(__file__).parents[1] / "docs" / "performance.md",
    Path(__file__).with_name("README.md"),
)
CHART = "race.png"
CURVES = "block-size.png"
_REGION = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end \2 -->)", re.DOTALL)


def write(pages: Sequence[Path], stored: dict) -> None:
    """Replace what lies between each pair of markers. The charts go beside the first page."""
    measured = {name: stored[name] for name in BENCHMARKS if name in stored}
    races = {name: rows for name, one in measured.items() if (rows := _entrants(one))}
    if races:
        _chart(races).savefig(pages[0].with_name(CHART))
    if curves := measured.get("block-size"):
        _curves(curves["timings"]).savefig(pages[0].with_name(CURVES))
    regions = {
        "met": [*_settings(measured), *_targets(measured, met=True)],
        "missed": _targets(measured, met=False),
        "race": [*_settings({name: measured[name] for name in races}), *_races(races)],
        "details": _details({name: one for name, one in measured.items() if name not in races}),
    }

    def fill(region: re.Match) -> str:
        text = "\n\n".join(regions[region[2]]) or "None."
        return f"{region[1]}{text}\n{region[3]}"

    for path in pages:
        path.write_text(_REGION.sub(fill, path.read_text()))


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _entries(one: dict) -> list[dict]:
    return [entry for part in ("timings", "figures", "targets") for entry in one[part].values()]


def _settings(measured: dict) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for name, one in measured.items():
        dates = " and ".join(sorted({entry["date"] for entry in _entries(one)}))
        setting = "{machine}, with {workers} workers at scale {scale:g}".format(**one["setting"])
        groups.setdefault(f"on {dates}, on {setting}", []).append(f"`{name}`")
    for where, names in groups.items():
        yield f"Measured {where}" + ("." if len(groups) == 1 else f": {', '.join(names)}.")


def _targets(measured: dict, *, met: bool) -> Iterator[str]:
    rows = [
        [f"`{name}`", claim, outcome(target), target["goal"]]
        for name, one in measured.items()
        for claim, target in one["targets"].items()
        if target["met"] == met
    ]
    if rows:
        yield _table(["Benchmark", "What", "Measured", "Target"], rows)
    if not met and (absent := [f"`{name}`" for name in BENCHMARKS if name not in measured]):
        yield f"Not measured: {', '.join(absent)}."


def _entrants(one: dict) -> dict[str, dict]:
    """Each entrant's timings by mode, the quickest for its input first."""
    found: dict[str, dict] = {}
    for timing in one["timings"].values():
        if "entrant" in timing:
            found.setdefault(timing["entrant"], {})[timing["mode"]] = timing

    def rank(item: tuple[str, dict]) -> tuple[int, float]:
        return -item[1][WHOLE]["input_bytes"], _median(item[1][WHOLE])

    return dict(sorted(found.items(), key=rank))


def _median(timing: dict) -> float:
    return statistics.median(timing["seconds"])


def _megabytes(timing: dict) -> str:
    return f"{timing['input_bytes'] / 1e6:.3g} MB"


def _races(races: dict) -> Iterator[str]:
    if races:
        yield f"![The whole-process time of each engine in each race]({CHART})"
    for name, entrants in races.items():
        yield f"### `{name}`\n\n{describe(name)}"
        yield _table(
            ["Engine", "Version", "Input", "Whole process", "Running", "Peak memory"],
            (
                [
                    entrant,
                    modes[WHOLE]["version"],
                    _megabytes(modes[WHOLE]),
                    spread(modes[WHOLE]["seconds"]),
                    spread(modes[RUNNING]["seconds"]) if RUNNING in modes else "",
                    format_size(modes[WHOLE]["peak_bytes"]),
                ]
                for entrant, modes in entrants.items()
            ),
        )


def _details(measured: dict) -> Iterator[str]:
    for name, one in measured.items():
        rows = [[what, spread(timing["seconds"])] for what, timing in one["timings"].items()]
        rows += [[what, figure["value"]] for what, figure in one["figures"].items()]
        yield f"### `{name}`\n\n{describe(name)}"
        yield _table(["What", "Measured"], rows) if rows else "Its figures are among the targets."


def _curves(timings: dict) -> Figure:
    figure = Figure(figsize=(8, 3.2), dpi=110, layout="constrained")
    axes = figure.subplots()
    for way, colour in (("undivided", "#999999"), ("divided", "#3b75af")):
        runs = [timings[f"{size} MiB, {way}"]["seconds"] for size in BLOCK_MEBIBYTES]
        axes.fill_between(
            BLOCK_MEBIBYTES, [*map(min, runs)], [*map(max, runs)], color=colour, alpha=0.2
        )
        medians = [*map(statistics.median, runs)]
        axes.plot(BLOCK_MEBIBYTES, medians, "o-", color=colour, label=way)
    axes.set_xscale("log", base=2)
    axes.set_xticks(BLOCK_MEBIBYTES, [format_size(size << 20) for size in BLOCK_MEBIBYTES])
    axes.set(xlabel="Block size", ylabel="Seconds (median and range)", ylim=(0, None))
    axes.set_title("Word count of 320 MB on two cores", loc="left")
    axes.legend(frameon=False, loc="lower left")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _chart(races: dict) -> Figure:
    heights = [len(entrants) + 1 for entrants in races.values()]
    figure = Figure(figsize=(8, 0.7 + 0.3 * sum(heights)), dpi=110, layout="constrained")
    panels = figure.subplots(len(races), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (name, entrants) in zip(panels, races.items(), strict=True):
        timings = [modes[WHOLE] for modes in entrants.values()]
        names, colours = [], []
        for entrant, timing in zip(entrants, timings, strict=True):
            is_smaller = timing["input_bytes"] < timings[0]["input_bytes"]
            names.append(f"{entrant}, on only {_megabytes(timing)}" if is_smaller else entrant)
            others = "#dddddd" if is_smaller else "#999999"
            colours.append("#3b75af" if entrant.startswith("mr_dask") else others)
        bars = axes.barh(names, list(map(_median, timings)), color=colours)
        axes.bar_label(bars, fmt="{:.3g} s", padding=3)
        axes.set_title(f"{name}, {_megabytes(timings[0])}", loc="left")
        axes.invert_yaxis()
        axes.margins(x=0.12)
        axes.set_xticks([])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[-1].set_xlabel("Seconds as a whole process (shorter is better)")
    return figure
