"""A preview: the first pairs after each step, for a terminal or a notebook's cell."""

from collections import Counter
from collections.abc import Sequence

from mr_dask.core.context import BadRecord
from mr_dask.core.history import JobHistory, StepSample
from mr_dask.storage.location import redact
from mr_dask.views.summary import counter_lines
from mr_dask.views.wording import aligned, counted, line_start, printable

_KEY_WIDTH = 60
_LINE_WIDTH = 120
_BAD_RECORDS_SHOWN = 5


def preview_text(
    result: JobHistory, samples: Sequence[StepSample], limit: int, counters: Counter[str]
) -> str:
    blocks = [_headline(result, limit)]
    for sample in samples:
        keys = [line_start(key, _KEY_WIDTH) for key, _ in sample.pairs]
        room = _LINE_WIDTH - max(map(len, keys), default=0) - 4
        rows = zip(keys, (line_start(value, room) for _, value in sample.pairs), strict=True)
        table = aligned(list(rows), str.ljust, "  ")
        blocks.append(f"{sample.title} ({counted(sample.count, 'pair')})\n{table}".rstrip())
    if lines := counter_lines(counters):
        blocks.append("\n".join(["Counters", *lines]))
    if skipped := _first_skipped(result):
        blocks.append("\n".join(["Skipped", *(f"  {line}" for line in skipped)]))
    return printable("\n\n".join(blocks))


def preview_html(
    result: JobHistory, samples: Sequence[StepSample], limit: int, counters: Counter[str]
) -> str:
    from mr_dask.views.html import render

    return render(
        "preview",
        headline=_headline(result, limit),
        samples=samples,
        counters={name: f"{count:,}" for name, count in sorted(counters.items())},
        skipped=_first_skipped(result),
    )


def _headline(result: JobHistory, limit: int) -> str:
    return (
        f"Preview of {result.name}, on up to {counted(limit, 'record')} of each input. "
        "Nothing was written."
    )


def _first_skipped(result: JobHistory) -> list[str]:
    skipped: list[BadRecord] = [bad for stage in result.stages for bad in stage.bad_records]
    return [redact(str(bad)).partition("\n")[0] for bad in skipped[:_BAD_RECORDS_SHOWN]]
