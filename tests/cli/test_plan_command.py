import json
from pathlib import Path

import pytest
from support.command import mr_dask

from mr_dask.core.sizes import MIB

pytestmark = pytest.mark.compatibility


def lengths(*arguments):
    outcome = mr_dask("plan", *arguments, "--json")
    assert outcome.code == 0, outcome.err
    return [split["length"] for split in json.loads(outcome.out)["splits"]]


@pytest.fixture(autouse=True)
def _large_file(_in_an_empty_folder):
    with Path("big.txt").open("wb") as file:
        file.truncate(300 * MIB)


def test_300_mib_plans_as_128_128_and_44():
    assert lengths("big.txt") == [128 * MIB, 128 * MIB, 44 * MIB]
    assert "3 splits, 2 waves on 2 cores" in mr_dask("plan", "big.txt", "--cores", 2).out


def test_the_split_options_apply():
    assert lengths("big.txt", "--block-size", "150M") == [150 * MIB] * 2
    assert lengths("big.txt", "--min-split-size", "1G") == [300 * MIB]
    assert lengths("big.txt", "--max-split-size", "auto", "--cores", 6) == [50 * MIB] * 6


def test_a_job_in_a_file_plans_its_own_input():
    Path("job.py").write_text(
        "from mr_dask import Job\nfrom mr_dask.formats import TextInputFormat\n"
        "job = Job(Job(TextInputFormat('big.txt', block_size='100M')))"
    )
    assert lengths("--job", "job.py") == [100 * MIB] * 3
    assert lengths("--job", "job.py", "--block-size", "150M") == [150 * MIB] * 2


def test_an_imagined_file_compares_aligned_splits_with_even_parts():
    aligned, at_best, in_turn = mr_dask("plan", "--size", "300MiB").out.splitlines()[-3:]
    assert aligned.endswith(" 0 B")
    assert at_best.endswith(" 72 MiB")
    assert in_turn.endswith(" 84 MiB (28 MiB + 56 MiB)")


def test_an_imagined_file_on_every_node_has_nothing_off_host():
    plan = json.loads(mr_dask("plan", "--size=300M", "--parts=3", "--replicas=3", "--json").out)
    assert [split["length"] for split in plan["splits"]] == [100 * MIB] * 3
    assert plan["remote_bytes"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to plan"),
        ("big.txt --size 1G", "does not exist"),
        ("big.txt --nodes 2", "--size"),
        ("--size 1T --block-size 128", "unit"),
        ("--size 1G --replicas 4", "replicas"),
        ("--size lots", "'lots'"),
        ("big.txt --block-size 128", "unit"),
        ("big.txt --skip-rows 1", "--skip-rows does not apply"),
    ],
)
def test_wrong_usage_is_explained(arguments, message):
    outcome = mr_dask("plan", *arguments.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
