"""What a sweep's figures mean: the size to use and why, and what to distrust."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mr_dask.tuning.points import Place, Point, measured, name_of, widest
from mr_dask.views.bottlenecks import find_left_whole
from mr_dask.views.wording import counted, format_seconds, some_of

_SAME_TIME = 1.03
_NOT_WORTH_TUNING = 1.15
_NOTABLY_IDLE = 0.05
_NOISY = 0.25
_TOO_SHORT = 1.0  # Seconds.


@dataclass(frozen=True)
class Recommendation:
    """The best size for tasks that are left whole.

    Attributes:
        auto: Whether it is `max_split_size="auto"`. `block_size` is then its longest split.
        with_division: Whether the size still matters when tasks are divided, if that was measured.
    """

    block_size: int
    workers: int
    reason: str
    auto: bool = False
    with_division: str | None = None


def recommend(points: Sequence[Point], divided: Sequence[Point] = ()) -> Recommendation:
    """The quickest size on the most workers that had a core each."""
    rivals = widest(points)
    best = min(measured(rivals), key=lambda point: point.seconds)
    others = [point for point in rivals if point is not best]
    sentences = [
        f"It was the {'quickest' if others else 'only size tried'} on "
        f"{counted(best.workers, 'worker')}: "
        f"{format_seconds(best.seconds)}, in {counted(best.splits, 'split')}."
    ]
    if ties := [point for point in others if _is_tied(point, best)]:
        sizes = some_of([name_of(point.size) for point in ties])
        sentences.append(f"{sizes} did as well, within the noise.")
    fixed = [point for point in rivals if not point.auto]
    extremes = [point for point in others if point in fixed[:1] + fixed[-1:]]
    sentences += [_why_slower(point, best) for point in extremes if point not in ties]
    row = [point for point in divided if point.workers == best.workers]
    verdict = _with_division(row, best) if row else None
    return Recommendation(best.block_size, best.workers, " ".join(sentences), best.auto, verdict)


def _with_division(row: Sequence[Point], best_whole: Point) -> str:
    """Small blocks cost what they did, so what counts is how the largest now does."""
    largest = max(row, key=lambda point: (not point.auto, point.block_size))
    best = min(best_whole, *measured(row), key=lambda point: point.seconds)
    took = f"With division, {name_of(largest.size)} took {format_seconds(largest.seconds)}"
    if largest.seconds > best.seconds:
        took += f", which is {largest.seconds / best.seconds:.2f} times the best"
    if largest.seconds <= _NOT_WORTH_TUNING * best.seconds:
        return f"{took}. A smaller block size would gain little or nothing."
    if finding := find_left_whole(largest.typical):
        return f"{took}. {finding.evidence} {finding.remedy}"
    return f"{took}. The quickest was {best}."


def _is_tied(point: Point, best: Point) -> bool:
    return (
        point.lengths == best.lengths
        or point.seconds <= best.seconds * _SAME_TIME
        or min(point.times) <= best.seconds
    )


def _why_slower(point: Point, best: Point) -> str:
    loss = f"{name_of(point.size)} took {point.seconds / best.seconds:.2f} times as long"
    splits = counted(point.splits, "split")
    if point.idle_share > best.idle_share + _NOTABLY_IDLE:
        return f"{loss}: {splits} left the cores idle for {point.idle_share:.0%} of the map stage."
    if point.splits > best.splits:
        shuffled = [one.typical.stages[0].counters["REDUCE_SHUFFLE_BYTES"] for one in (point, best)]
        more = ""
        if shuffled[0] > 1.2 * shuffled[1] > 0:
            more = f", and they shuffle {shuffled[0] / shuffled[1]:.1f} times as much"
        return f"{loss}: each of its {splits} has a task's overhead{more}."
    return f"{loss}, in {splits}."


def find_warnings(points: Sequence[Point], fingerprints: Mapping[Place, int]) -> Iterator[str]:
    """Noise comes first, since it puts every figure in doubt."""
    if noisy := [str(one) for one in measured(points) if one.spread > _NOISY * max(one.seconds, 1)]:
        yield (
            f"Times vary by more than {_NOISY:.0%} at {some_of(noisy)}. "
            "Use a quieter machine, a larger input or more repeats."
        )
    first, expected = next(iter(fingerprints.items()))
    if odd := [str(place) for place, found in fingerprints.items() if found != expected]:
        yield (
            f"Results differ: {some_of(odd)} gave other pairs than {first}. "
            "Look for a mapper that is random or keeps state between records, a combiner that "
            "changes the answer, or a reader that loses records where splits meet."
        )
    crowded = {point.workers: point.crew for point in points if point.crew.is_crowded}
    for workers, crew in crowded.items():
        yield (
            f"Workers outnumber cores: {counted(workers, 'worker')} run "
            f"{counted(crew.slots, 'task')} at once on {counted(crew.cores, 'core')}. "
            "Those times do not show what more machines would give."
        )
    row = widest([point for point in points if not point.divided])
    if len(row) > 1 and all(point.lengths == row[0].lengths for point in row):
        yield (
            f"Every block size gave the same {counted(row[0].splits, 'split')}. "
            "The files are smaller than the blocks, or cannot be split: try smaller sizes, "
            "or CombineFileInputFormat (--combine) for many small files."
        )
    if (quickest := min(point.seconds for point in points)) < _TOO_SHORT:
        yield (
            f"The input is too small: a run took only {format_seconds(quickest)}. Overhead then "
            "passes for cost per byte, and the predictions come out far too long. "
            "Sweep an input that takes a few seconds."
        )
