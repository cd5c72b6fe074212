"""Cuts a CSV file exactly, with no pass over it in order.

Whether a line break ends a row depends on the scanner's state, and so on all that came before.
But there are only a few states. Tasks work out, for each range, where it takes each of them;
chaining those answers from the top of the file gives the true state at every cut.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise
from typing import TypeAlias

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.sizes import KIB, MIB
from mr_dask.formats.common.window import pieces_of
from mr_dask.formats.csv.dialect import Dialect, Syntax
from mr_dask.formats.csv.layout import IN_QUOTES, Layout, read_layout
from mr_dask.formats.csv.problems import row_too_long, unclosed_quote
from mr_dask.kernel.csv_scan import State, first_row_end, scan
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext

# The state after a range, for each state before it.
Transition: TypeAlias = Mapping[State, State]

_LOOK_BACK = 64 * KIB


@dataclass(frozen=True, kw_only=True)
class CsvSplit(FileSplit):
    """The scanner is in `state` at `state_offset`, or where the body starts if that is later."""

    layout: Layout | None = field(default=None, repr=False)
    state: State = State.QUOTE_OPENS
    state_offset: int = 0


def resolve(
    splits: Sequence[FileSplit], dialect: Dialect, limit: int, context: PlanContext
) -> list[FileSplit]:
    """`splits`, with a layout and a state for each that is only a part of its file."""
    cut = [split for split in splits if not split.whole]
    if not cut:
        return list(splits)
    # Not by path, which files share if their URLs differ only in the query.
    firsts = [place for place, split in enumerate(cut) if not split.start]
    files = [cut[first:following] for first, following in pairwise([*firsts, len(cut)])]
    layouts = context.map(partial(layout_of, dialect, limit), [parts[0] for parts in files])
    files_with_layouts = [
        [part._with_type(CsvSplit, layout=layout, state_offset=part.start) for part in parts]
        for parts, layout in zip(files, layouts, strict=True)
    ]
    followed = [part for parts in files_with_layouts for part in parts[:-1]]
    transitions = iter(context.map(_transition_over, followed))
    resolved = chain.from_iterable(_chained(parts, transitions) for parts in files_with_layouts)
    return [split if split.whole else next(resolved) for split in splits]


def _chained(parts: Sequence[CsvSplit], transitions: Iterator[Transition]) -> Iterator[CsvSplit]:
    state = State.QUOTE_OPENS
    yield parts[0]
    for part in parts[1:]:
        state = next(transitions)[state]
        yield replace(part, state=state)


def layout_of(dialect: Dialect, limit: int, split: FileSplit) -> Layout:
    with split._with_type(type(split), start=0, length=0).open() as stream:
        pieces = iter(partial(stream.read, _LOOK_BACK), b"")
        return read_layout(pieces, dialect, split.path, limit)[0]


def _transition_over(split: CsvSplit) -> Transition:
    assert split.layout
    return transition(split, split.layout, split.start, split.end)


def transition(split: FileSplit, layout: Layout, start: int, end: int) -> Transition:
    """Most files with quotes take all the states to one within a few rows. The end of the
    range is then proof enough, and the rest of it is not read."""
    start = max(start, layout.body_start)
    near_end = max(start, end - _LOOK_BACK)
    last = _scan_range(split, layout.syntax, near_end, end)
    if len(set(last.values())) == 1:
        return last
    rest = _scan_range(split, layout.syntax, start, near_end)
    return {before: last[state] for before, state in rest.items()}


def _scan_range(split: FileSplit, syntax: Syntax, start: int, end: int) -> Transition:
    states = {state: state for state in syntax.states}
    if start < end:
        with replace(split, start=start, length=end - start).open() as stream:
            while piece := stream.read(min(end - start, MIB)):
                after = {state: scan(piece, syntax, state)[0] for state in set(states.values())}
                states = {before: after[state] for before, state in states.items()}
                start += len(piece)
    return states


def owned_blocks(
    split: CsvSplit, layout: Layout, context: TaskContext
) -> Iterator[tuple[int, bytes]]:
    """Blocks of the rows that start after the split's start, up to and including its end."""
    offset = max(split.start, layout.body_start)
    if offset > split.end:
        return
    state = transition(split, layout, split.state_offset, split.start)[split.state]
    with split.open() as stream:
        stream.seek(offset)
        pieces = pieces_of(stream, attempt_of(context).settings.read_buffer_size)
        if offset == split.start > 0:
            for piece in pieces:
                if cut := first_row_end(piece, layout.syntax, state):
                    offset, pieces = offset + cut, chain([piece[cut:]], pieces)
                    break
                state, offset = scan(piece, layout.syntax, state)[0], offset + len(piece)
                if offset >= split.end:
                    return
        yield from row_blocks(pieces, layout.syntax, offset, split, context)


def row_blocks(
    pieces: Iterator[bytes], syntax: Syntax, offset: int, split: FileSplit, context: TaskContext
) -> Iterator[tuple[int, bytes]]:
    """Offsets and bytes of whole rows, from the one at `offset` to the last that `split` owns."""
    limit = attempt_of(context).settings.max_record_size
    last = split._record_starts()[1]
    pending, state = bytearray(), State.QUOTE_OPENS
    while offset <= last:
        if len(pending) > limit:
            raise row_too_long(split.path, offset, limit)
        if (piece := next(pieces, None)) is None:
            if state in IN_QUOTES:
                error = unclosed_quote(bytes(pending), syntax, split.path, offset)
                context.bad_record(error, offset=offset)
            elif pending:
                yield offset, bytes(pending)
            return
        state, cut = scan(piece, syntax, state)
        if cut:
            block = b"".join([pending, memoryview(piece)[:cut]])
            attempt_of(context).read_to = offset + len(block)
            yield offset, _through_row_at(block, syntax, last - offset)
            offset += len(block)
            pending.clear()
        pending += memoryview(piece)[cut:]


def _through_row_at(block: bytes, syntax: Syntax, index: int) -> bytes:
    if index >= len(block):
        return block
    state = scan(block[:index], syntax, State.QUOTE_OPENS)[0]
    return block[: index + first_row_end(block[index:], syntax, state)]
