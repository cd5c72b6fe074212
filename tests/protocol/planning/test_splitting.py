import heapq

import pytest
from support.reading import plan_of
from support.recordings import recorded

from mr_dask import BlockLocation, FileStatus, UsageError, compute_split_size
from mr_dask.core.sizes import GIB, MIB
from mr_dask.formats import TextInputFormat


class Described(TextInputFormat):
    """Files that need not exist."""

    def __init__(self, *lengths, blocks=(), splittable=True, **options):
        super().__init__("unused", **options)
        self.lengths, self.blocks, self.splittable = lengths, blocks, splittable

    def list_files(self):
        return [FileStatus(f"f{number}", length) for number, length in enumerate(self.lengths)]

    def block_locations(self, file):
        return [BlockLocation(*block) for block in self.blocks]

    def is_splittable(self, file):
        return self.splittable


def recorded_format(case):
    return Described(
        case["length"],
        blocks=case.get("blocks", ()),
        splittable=case["splittable"],
        block_size=case["block_size"],
        min_split_size=1 if case["min_size"] is None else case["min_size"],
        max_split_size=case["max_size"],
    )


@pytest.mark.parametrize("name", ["splits", "splits.hosts"])
def test_splits_are_hadoops_but_for_sizes_below_one(name):
    for case in recorded(name):
        sizes = [case[key] for key in ("block_size", "min_size", "max_size")]
        if any(size is not None and size < 1 for size in sizes):
            with pytest.raises(UsageError):
                recorded_format(case)
        else:
            splits = plan_of(recorded_format(case)).splits
            assert [[split.start, split.length] for split in splits] == case["splits"], case


def test_hosts_are_hadoops_within_a_block_and_ranked_by_bytes_across_blocks():
    within = across = 0
    for case in recorded("splits.hosts"):
        for split, hadoops in zip(
            plan_of(recorded_format(case)).splits, case["hosts"], strict=True
        ):
            held, touched = {}, 0
            for offset, length, hosts in case["blocks"]:
                if (shared := min(offset + length, split.end) - max(offset, split.start)) > 0:
                    touched += 1
                    held |= {host: held.get(host, 0) + shared for host in hosts}
            assert [held[host] for host in split.hosts] == sorted(held.values(), reverse=True)
            if touched == 1:
                assert list(split.hosts) == hadoops
            within, across = within + (touched == 1), across + (touched > 1)
    assert min(within, across) > 10


def test_the_split_size_is_the_block_size_held_between_the_limits():
    assert compute_split_size("128MiB", 1, None) == 128 * MIB
    assert compute_split_size(128, 1, 100) == 100
    assert compute_split_size(128, 200, 100) == 200


def test_a_forgotten_unit_is_refused_before_any_split_is_made():
    with pytest.raises(UsageError, match=r"8,796,093,022,208 splits.*\n.*128 B.*unit"):
        plan_of(Described(1 << 50, block_size=128))


@pytest.mark.parametrize(
    ("length", "cores", "count"),
    [(40 * MIB, 2, 2), (3 * GIB, 2, 24), (300 * MIB, 2, 4), (999, 3, 3)],
)
def test_auto_makes_the_fewest_whole_waves_of_equal_splits(length, cores, count):
    splits = plan_of(Described(length, max_split_size="auto"), cores).splits
    assert [split.length for split in splits] == [length // count] * count


@pytest.mark.parametrize("lengths", [(30, 30, 30), (100, 7), (50, 20, 20, 1), (500, 300)])
@pytest.mark.parametrize("cores", [2, 4, 7])
def test_auto_keeps_every_core_about_equally_busy(lengths, cores):
    plan = plan_of(Described(*(MIB * n for n in lengths), max_split_size="auto"), cores)
    loads = [0] * cores
    for split in plan.launch_order:
        heapq.heapreplace(loads, loads[0] + split.length)
    assert max(loads) < 1.1 * sum(loads) / cores
    assert max(split.length for split in plan.splits) <= 1.1 * 128 * MIB


def test_auto_obeys_the_minimum_and_stays_inside_blocks_that_have_hosts():
    assert len(plan_of(Described(100, max_split_size="auto", min_split_size=50), 8).splits) == 2
    blocks = [(0, 128 * MIB, "a"), (128 * MIB, 128 * MIB, "b"), (256 * MIB, 44 * MIB, "c")]
    plan = plan_of(Described(300 * MIB, blocks=blocks, max_split_size="auto"), 6)
    assert len(plan.splits) >= 6
    assert plan.remote_bytes == 0
