"""A Plan as text and as a notebook's cell. Neither grows with the number of files."""

import heapq
from collections.abc import Sequence

from mr_dask.core.sizes import format_size
from mr_dask.protocol.planning.plan import (
    Plan,
    bytes_on_hosts,
    describe_split,
    remote_bytes_of,
    stored_bytes,
)
from mr_dask.views.plan_notes import advice, explanations, is_combined
from mr_dask.views.plan_picture import FilePicture, Piece, Row, draw_files, size_of
from mr_dask.views.wording import (
    TEXT_WIDTH,
    aligned,
    common_folder,
    counted,
    one_line,
    some_of,
    wrapped,
)

_PICTURE_WIDTH = 70
_SPLITS_LISTED = 10
_AMOUNTS_LISTED = 6


def plan_text(plan: Plan, *, with_advice: bool = True) -> str:
    pictures = _pictures(plan)
    sections = [
        [_headline(plan)],
        *map(_picture_lines, pictures),
        [_files_not_drawn(plan, pictures)],
        [_table(_launch_table(plan)), _splits_not_listed(plan)],
        list(map(wrapped, explanations(plan))),
        *(
            [wrapped(f"{finding.title}. {finding.evidence}"), wrapped(finding.remedy)]
            for finding in (advice(plan) if with_advice else ())
        ),
    ]
    return "\n\n".join(text for lines in sections if (text := "\n".join(filter(None, lines))))


def plan_html(plan: Plan) -> str:
    from mr_dask.views.html import render

    pictures = _pictures(plan)
    return render(
        "plan",
        headline=_headline(plan),
        pictures=pictures,
        files_not_drawn=_files_not_drawn(plan, pictures),
        table=_launch_table(plan),
        splits_not_listed=_splits_not_listed(plan),
        explanations=explanations(plan),
        advice=advice(plan),
    )


def comparison_text(by_size: Plan, even: Plan, nodes: int) -> str:
    """Two plans of one imagined file, and what each would read over the network."""
    in_turn = [
        split.length - bytes_on_hosts(split).get(f"node{place % nodes + 1}", 0)
        for place, split in enumerate(even.splits)
    ]
    amounts = [format_size(amount) for amount in in_turn if amount]
    terms = f" ({' + '.join(amounts)})" if 1 < len(amounts) <= _AMOUNTS_LISTED else ""
    parts = counted(len(even.splits), "even part")
    rows = [
        ["by split size, each split on its best node", format_size(by_size.remote_bytes or 0)],
        [f"{parts}, each on its best node", format_size(even.remote_bytes or 0)],
        [f"{parts}, part i on node i", format_size(sum(in_turn)) + terms],
    ]
    return "\n\n".join(
        [
            "Cut by split size: " + plan_text(by_size),
            f"Cut into {parts}: " + plan_text(even, with_advice=False),
            f"Bytes read off-host\n{_table(rows)}",
        ]
    )


def _headline(plan: Plan) -> str:
    size = format_size(stored_bytes(plan.splits))
    files = f" in {counted(len(plan._layouts), 'file')}" if plan._layouts else ""
    remote = "" if plan.remote_bytes is None else f", {format_size(plan.remote_bytes)} off-host"
    return (
        f"{size}{files}, {'~' * plan.estimated}{counted(len(plan.splits), 'split')}, "
        f"{counted(plan.waves, 'wave')} on {counted(plan.parallelism, 'core')}{remote}"
    )


def _pictures(plan: Plan) -> list[FilePicture]:
    return [] if is_combined(plan) else draw_files(plan)


def _files_not_drawn(plan: Plan, pictures: Sequence[FilePicture]) -> str:
    drawn = {picture.path for picture in pictures}
    lengths = [layout.file.length for layout in plan._layouts if layout.file.path not in drawn]
    return _the_rest(lengths, "file") if pictures else ""


def _splits_not_listed(plan: Plan) -> str:
    return _the_rest([split.length for split in plan.launch_order[_SPLITS_LISTED:]], "split")


def _the_rest(lengths: Sequence[int], noun: str) -> str:
    if not lengths:
        return ""
    sizes = dict.fromkeys([format_size(min(lengths)), format_size(max(lengths))])
    return f"and {counted(len(lengths), f'more {noun}')}, of {' to '.join(sizes)}"


def _launch_table(plan: Plan) -> list[list[str]]:
    """A header, then the splits that start first."""
    first = heapq.nlargest(_SPLITS_LISTED, enumerate(plan.splits), key=lambda it: it[1].length)
    if not first:
        return []
    has_hosts = any(split.hosts for _, split in first)
    folder = common_folder([layout.file.path for layout in plan._layouts])
    rows = [["Map", "Size", *["Hosts", "Off-host"] * has_hosts, "Input, in launch order"]]
    for index, split in first:
        hosts = [one_line(some_of(split.hosts), 40), format_size(remote_bytes_of(split) or 0)]
        source = one_line(describe_split(split).removeprefix(folder if folder != "/" else ""), 70)
        size = size_of(split.length, split.estimated)
        rows.append([str(index), size, *hosts * has_hosts, source])
    return rows


def _table(rows: Sequence[Sequence[str]]) -> str:
    return aligned(rows, str.ljust, margin="  ")


def _picture_lines(picture: FilePicture) -> list[str]:
    title = f"{one_line(picture.path, TEXT_WIDTH - 2 - len(picture.size))}  {picture.size}"
    return [title, *(f"  {row.name}  {_row_text(row)}" for row in picture.rows)]


def _row_text(row: Row) -> str:
    # A last piece may be of any size. If the others are slivers, there are too many to draw.
    if row.pieces and (len(row.pieces) == 1 or _cells(row.pieces[0]) >= 3):
        text = "".join(_piece_text(piece, "-") for piece in row.pieces)
    else:
        text = _piece_text(row.summary, "|")
    if text.strip("[]|-"):
        return text
    has_room = len(text) + len(row.summary.label) < _PICTURE_WIDTH
    return (
        text
        + (" " if has_room else "\n".ljust(1 + TEXT_WIDTH - _PICTURE_WIDTH))
        + row.summary.label
    )


def _cells(piece: Piece) -> int:
    return round(piece.end * _PICTURE_WIDTH) - round(piece.start * _PICTURE_WIDTH)


def _piece_text(piece: Piece, fill: str) -> str:
    if (inside := _cells(piece) - 2) < 0:
        return "|"
    label = one_line(piece.label, _PICTURE_WIDTH)
    fitting = next(text for text in (f" {label} ", label, "") if len(text) <= inside)
    return f"[{fitting.center(inside, fill)}]"
