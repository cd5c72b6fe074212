"""Every recorded release's programs still work, and what it stored still opens."""

import json
import pkgutil
import re
import shutil
from pathlib import Path

import dask
import fsspec
import pytest
from released import behaviour, surface
from released.behaviour import load

from mr_dask import Job, OutputError, UsageError
from mr_dask.formats import IterableInputFormat

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/signatures.json"))
assert RELEASES
pytestmark = [
    pytest.mark.compatibility,
    pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name),
]


@pytest.fixture(scope="module")
def run_and_sweep():
    return surface.run_and_sweep()


@pytest.mark.parametrize("facts", [surface.signatures, surface.flags, behaviour.routes])
def test_what_was_recorded_still_holds(release, facts):
    assert surface.broken(load(release / f"{facts.__name__}.json"), dict(facts())) == []


def test_results_keep_their_attributes(release, run_and_sweep):
    attributes, _ = run_and_sweep
    assert surface.broken(load(release / "attributes.json"), attributes) == []


def test_pickles_still_find_each_class(release):
    for name, place in load(release / "pickled.json").items():
        assert pkgutil.resolve_name(place) is surface.CLASSES[name]
    assert callable(pkgutil.resolve_name("mr_dask.protocol.pickled_blocks:definition"))


def test_each_setting_is_still_read(release):
    for name in load(release / "settings.json"):
        wrong = dask.config.set({f"mr-dask.{name}": "nonsense"})
        with wrong, pytest.raises(UsageError, match=name):
            Job(IterableInputFormat([(1, 1)])).run("synchronous")


def test_streaming_options_give_the_same_parts(release):
    recorded = load(release / "streaming.json")
    assert {options: behaviour.streamed(options) for options in recorded} == recorded


def test_stored_outputs_read_the_same_and_can_be_replaced(release, tmp_path):
    for name, records in load(release / "outputs.json").items():
        assert behaviour.stored_records(release / "outputs" / name) == records
        shutil.copytree(release / "outputs" / name, tmp_path / name / "out")
        behaviour.next_job(tmp_path / name, overwrite=True).run("synchronous")
        left = behaviour.files_of(fsspec.filesystem("file"), tmp_path / name)
        assert sorted(left) == ["out/_SUCCESS", "out/part-r-00000"]


@pytest.mark.parametrize("name", ["plan.json", "sweep.json"])
def test_documents_keep_their_version_and_fields(release, run_and_sweep, name):
    old, new = load(release / name), json.loads(run_and_sweep[1][name])
    assert new["version"] == old["version"]
    assert behaviour.fields_of(old) - behaviour.fields_of(new) == set()


def test_a_report_keeps_its_version(release, run_and_sweep):
    [version] = re.findall('<meta name="mr-dask-report.*>', (release / "report.html").read_text())
    assert version in run_and_sweep[1]["report.html"]


@pytest.fixture(params=["disk", "s3"])
def crashed(request, release, tmp_path):
    """A filesystem, its options, and for each step of a commit a folder where it crashed."""
    if request.param == "disk":
        fs, options, root, name = fsspec.filesystem("file"), {}, tmp_path, "crashes-on-disk"
    else:
        s3 = request.getfixturevalue("s3")
        fs, options, root, name = s3.fs, s3.storage_options, s3.new_folder(), "crashes-in-store"
    steps = load(release / f"{name}.json").values()
    return fs, options, {f"{root}/{place}": step for place, step in enumerate(steps)}


def test_a_crashed_commit_is_finished_or_undone(crashed):
    fs, options, steps = crashed
    for root, step in steps.items():
        behaviour.restore(fs, root, step["crashed"])
    for root, step in steps.items():
        assert behaviour.recovery(fs, root, storage_options=options) == step["recovery"]


def test_a_live_claim_is_respected(crashed):
    fs, options, steps = crashed
    root, step = next(iter(steps.items()))
    lease = re.compile('(?<="lease_seconds": )[0-9.]+')
    files = {path: lease.sub("600", text) for path, text in step["crashed"].items()}
    behaviour.restore(fs, root, files)
    with pytest.raises(OutputError, match="claimed by a running job"):
        behaviour.next_job(root, storage_options=options, overwrite=True).run("synchronous")
    assert behaviour.files_of(fs, root) == files
