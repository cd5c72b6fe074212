"""Why a plan is as it is, and what to change about it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median

from mr_dask.core.sizes import MIB, format_size
from mr_dask.core.why_whole import how_to_allow
from mr_dask.protocol.file_split import file_splits
from mr_dask.protocol.planning.plan import Plan
from mr_dask.protocol.planning.splitting import SLOP, FileLayout, busiest_load
from mr_dask.views.wording import Finding, counted, file_name, some_of

_SIZES_EXPLAINED = 3
_BUSY_ENOUGH = 0.75
# Below this, scheduling a split costs about as much as reading it.
_TINY_SPLIT = MIB
_MANY_WAVES = 10
# About the most that ordinary data grows when it is decompressed.
_EXPANSION = 20

_SIZE_REASONS = {
    "block_size": "the block size given",
    "min_split_size": "min_split_size, which is more than a block",
    "max_split_size": "max_split_size, which is less than a block",
    'max_split_size="auto"': 'chosen by max_split_size="auto" to give every core work',
    "even parts": "an even share of the file",
    "lines_per_split": "about what lines_per_split lines take",
}


def is_combined(plan: Plan) -> bool:
    return any(len(file_splits([split])) > 1 for split in plan.splits)


def explanations(plan: Plan) -> list[str]:
    notes = [*_split_sizes(plan), *_whole_files(plan)]
    if _leaves_cores_idle(plan) and not (plan._why_whole or _unsplittable(plan)):
        notes.append(
            "The splits alone would leave cores idle, so running maps will be divided among "
            "them, unless the mapper turns out to keep state. No setting is needed."
        )
    if plan.estimated:
        notes.append("A ~ marks an estimate: a run scans those files, and may cut them elsewhere.")
    return notes


def advice(plan: Plan) -> list[Finding]:
    if not any(split.length for split in plan.splits):
        return []
    return [*_idle_cores(plan), *_tiny_splits(plan), *_straddling(plan)]


def _split_sizes(plan: Plan) -> Iterator[str]:
    if is_combined(plan):
        yield "Small files share splits."
        return
    cuttable = [layout for layout in plan._layouts if not layout.whole_reason]
    sizes = Counter((layout.split_size, layout.size_reason) for layout in cuttable)
    for (size, reason), count in sizes.most_common(_SIZES_EXPLAINED):
        scope = f" for {counted(count, 'file')}" if count < len(plan._layouts) else ""
        yield f"The split size is {format_size(size)}{scope}: {_SIZE_REASONS.get(reason, reason)}."
    if any(map(_has_long_last_split, cuttable)):
        yield f"A file's last piece stays whole if it is at most {SLOP} times the split size."


def _has_long_last_split(layout: FileLayout) -> bool:
    return layout.plain_length > layout.split_count * layout.split_size


def _whole_files(plan: Plan) -> Iterator[str]:
    names = defaultdict(list)
    for layout in plan._layouts:
        length = layout.file.length * (_EXPANSION if layout.file.compression else 1)
        if layout.whole_reason and (length > layout.split_size or plan.waves == 1):
            names[layout.whole_reason].append(file_name(layout.file.path))
    for reason, files in names.items():
        yield f"{'Each of ' * (len(files) > 1)}{some_of(files)} stays whole: {reason}."


def _busy_share(plan: Plan) -> float:
    """The part of the cores' time spent mapping, if every byte takes as long as the next."""
    lengths = [split.length for split in plan.splits]
    return sum(lengths) / (busiest_load(lengths, plan.parallelism) * plan.parallelism)


def _leaves_cores_idle(plan: Plan) -> bool:
    return any(split.length for split in plan.splits) and _busy_share(plan) < _BUSY_ENOUGH


def _idle_cores(plan: Plan) -> Iterator[Finding]:
    if not _leaves_cores_idle(plan):
        return
    evidence = f"They would be busy for about {_busy_share(plan):.0%} of the map phase"
    if (unused := plan.parallelism - len(plan.splits)) > 0:
        evidence += f", and {unused:,} of {plan.parallelism:,} would get no split"
    remedy = _how_to_cut_smaller(plan)
    if reason := plan._why_whole:
        evidence += f". A map will not be divided, since {reason}."
        yield Finding("Cores would idle", evidence, f"{remedy} {how_to_allow(reason)}")
    elif _unsplittable(plan):
        evidence += (
            ". A file that is read from its start is divided only if its format allows "
            "that, and mapping costs more than reading."
        )
        yield Finding("Cores may idle", evidence, remedy)


def _layout_of_largest_split(plan: Plan) -> FileLayout | None:
    paths = {part.path for part in file_splits([plan.launch_order[0]])}
    return next((layout for layout in plan._layouts if layout.file.path in paths), None)


def _unsplittable(plan: Plan) -> bool:
    """Whether the largest split is one file that every piece would read from its start."""
    layout = _layout_of_largest_split(plan)
    if layout is None or len(file_splits([plan.launch_order[0]])) > 1:
        return False
    return bool(layout.whole_reason or (layout.file.compression and layout.split_count == 1))


def _how_to_cut_smaller(plan: Plan) -> str:
    if (layout := _layout_of_largest_split(plan)) is None:
        return "Have the input format make more splits, of more even sizes."
    if layout.whole_reason:
        codec = ", or uncompressed, or as gzip or bz2" if layout.file.compression else ""
        return f"Store {file_name(layout.file.path)} as several files{codec}."
    if layout.size_reason == "lines_per_split":
        return "Lower lines_per_split (--lines-per-split)."
    if layout.size_reason == "min_split_size":
        return "Lower min_split_size (--min-split-size)."
    return 'Cut smaller, with max_split_size="auto" (--max-split-size auto).'


def _tiny_splits(plan: Plan) -> Iterator[Finding]:
    typical = median(split.length for split in plan.splits)
    if plan.waves <= _MANY_WAVES or typical >= _TINY_SPLIT or not plan._layouts:
        return
    evidence = f"A typical split has {format_size(typical)}, so scheduling may outweigh mapping."
    if len(plan._layouts) > len(plan.splits) / 2 and not is_combined(plan):
        remedy = "Let them share splits, with CombineFileInputFormat (--combine)."
        yield Finding("The files are tiny", evidence, remedy)
    else:
        remedy = "Choose a larger split size."
        if plan._why_whole:
            remedy = "Unless the mapper is slow, choose a larger split size."
        yield Finding("The splits are tiny", evidence, remedy)


def _straddling(plan: Plan) -> Iterator[Finding]:
    remote = plan.remote_bytes or 0
    if remote > sum(split.length for split in plan.splits) / 10 and not is_combined(plan):
        yield Finding(
            "Splits cross blocks",
            f"At least {format_size(remote)} would be read over the network.",
            "Use the files' own block size, or a split size that divides it.",
        )
