import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import support
from support.edits import CHANGING, HARMLESS, RECORDS, Edit
from support.modules import importable, run_as_script, write_modules

from mr_dask import Sum, TotalOrderPartitioner, batch_mapper, formats
from mr_dask.core import randomness
from mr_dask.tasks.reach import Unfingerprintable, fingerprint
from mr_dask.tasks.shipping.pickling import pack, unpack

EDITS = CHANGING | HARMLESS


def mapper_in(folder):
    return run_as_script((folder / "job.py").read_text(), folder / "job.py")["mapper"]


def observe(edit, folder, *, edited=False):
    """The mapper's fingerprint, its output, and its fingerprint once it has run."""
    write_modules(folder, edit.files(edited=edited))
    with importable(folder):
        before = fingerprint(mapper := mapper_in(folder))
        return before, [list(mapper(*record)) for record in RECORDS], fingerprint(mapper)


def all_fingerprints(folder):
    return {name: observe(EDITS[name], folder / str(n))[0] for n, name in enumerate(EDITS)}


@pytest.mark.parametrize("name", CHANGING)
def test_an_edit_that_changes_the_output_changes_the_fingerprint(name, tmp_path):
    old = observe(CHANGING[name], tmp_path / "old")
    new = observe(CHANGING[name], tmp_path / "new", edited=True)
    assert old[1] != new[1]
    assert {old[0], old[2]}.isdisjoint({new[0], new[2]})


@pytest.mark.parametrize("name", HARMLESS)
def test_an_edit_that_the_mapper_cannot_see_leaves_its_fingerprint(name, tmp_path):
    edit = HARMLESS[name]
    assert edit.files(edited=False) != edit.files(edited=True)
    assert observe(edit, tmp_path / "old") == observe(edit, tmp_path / "new", edited=True)


# Only running these modules again, with all their effects, would show them to be unaltered.
@pytest.mark.parametrize(
    "name",
    sorted(EDITS.keys() - {"a statement that fills a table", "a function that registers itself"}),
)
def test_a_run_and_its_lazy_imports_leave_the_fingerprint(name, tmp_path):
    before, _, after = observe(EDITS[name], tmp_path)
    assert before == after


def test_it_is_the_same_in_another_process_folder_and_hash_seed(tmp_path):
    program = (
        "import json, pathlib, sys, test_fingerprints as t;"
        "print(json.dumps(t.all_fingerprints(pathlib.Path(sys.argv[1]))))"
    )
    folders = [Path(__file__).parent, Path(next(iter(support.__path__))).parent, *sys.path]
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(map(str, folders))}
    there = subprocess.check_output([sys.executable, "-c", program, tmp_path / "there"], env=env)
    # Hypothesis seeds NumPy's own generator in earlier tests, and a seed rightly counts.
    numpy.random.set_bit_generator(numpy.random.MT19937())
    assert json.loads(there) == all_fingerprints(tmp_path / "here")


@pytest.mark.parametrize("name", ["a helper in a module", "a module's attribute", "a lazy import"])
def test_the_source_on_disk_and_the_imported_module_both_count(name, tmp_path):
    edit = CHANGING[name]
    write_modules(tmp_path, edit.files(edited=False))
    with importable(tmp_path):
        list((mapper := mapper_in(tmp_path))(0, "a"))
        old = fingerprint(mapper)
        write_modules(tmp_path, edit.files(edited=True))
        mixed = fingerprint(mapper)
    assert len({old, mixed, observe(edit, tmp_path, edited=True)[0]}) == 3


@pytest.mark.parametrize("first", ["pass", "import config"])
@pytest.mark.parametrize("value", ["{'n': 1}", "(lambda: {'n': 1})()"])
def test_what_the_script_sets_in_a_module_counts(first, value, tmp_path):
    script = "import config; config.OPTIONS['n'] = [[1|2]]"
    edit = Edit(script, "config.OPTIONS", {"config.py": f"OPTIONS = {value}"}, first)
    assert observe(edit, tmp_path / "old")[0] != observe(edit, tmp_path / "new", edited=True)[0]


def test_nothing_is_imported_and_no_effect_is_repeated(tmp_path, capsys):
    edit = Edit("", "noisy.N", {"noisy.py": "print('imported'); N = 1"}, "import noisy")
    write_modules(tmp_path, edit.files(edited=False))
    with importable(tmp_path):
        fingerprint(mapper := mapper_in(tmp_path))
        assert "noisy" not in sys.modules
        list(mapper(0, "a"))
        fingerprint(mapper)
    assert capsys.readouterr().out == "imported\n"


def install(folder, name, version, *lines):
    metadata = "\n".join([f"Name: {name}", f"Version: {version}", *lines])
    files = {"METADATA": metadata, "top_level.txt": name}
    write_modules(folder, {f"{name}.dist-info/{file}": text for file, text in files.items()})
    write_modules(folder, {f"{name}.py": "def f(): pass"})
    os.utime(folder, ns=(0, folder.stat().st_mtime_ns + 10**9))


@pytest.mark.parametrize("source", ["import up\ndef f(): up.f()", "def f(): from up import f; f()"])
def test_the_versions_of_what_it_reaches_and_what_that_requires_count(source, tmp_path):
    folder, seen = tmp_path / "site-packages", []
    with importable(folder):
        for versions in ("111", "112", "122", "222"):
            install(folder, "up", versions[0], "Requires-Dist: down>=1")
            install(folder, "down", versions[1])
            install(folder, "aside", versions[2])
            seen.append(fingerprint(run_as_script(source)["f"]))
    assert seen[0] == seen[1] != seen[2] != seen[3]


def test_a_seed_counts_and_an_unseeded_generator_does_not():
    draw, state, seen = (
        run_as_script("import random\nf = lambda: random.random()")["f"],
        random.getstate(),
        [],
    )
    try:
        for seed in (1, 2):
            random.seed(seed)
            seen.append(fingerprint(draw))
        random.setstate(randomness._unseeded.getstate())
        unseeded = fingerprint(draw)
        draw()
        assert fingerprint(draw) == unseeded != seen[0] != seen[1]
    finally:
        random.setstate(state)


def test_our_own_parts_have_fingerprints_and_so_do_their_copies():
    parts = [
        Sum(),
        TotalOrderPartitioner(),
        batch_mapper(run_as_script("f = lambda batch: None")["f"]),
        formats.CsvInputFormat("a.csv"),
        formats.CsvInputFormat("a.csv", delimiter=";"),
        formats.ParquetOutputFormat("out"),
    ]
    assert len(set(map(fingerprint, parts))) == len(parts)
    assert list(map(fingerprint, unpack(pack(parts)[0])[0])) == list(map(fingerprint, parts))


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (Edit("G = (n for n in 'ab')", "next(G)"), r"mapper uses G, which holds .*\(generator"),
        (Edit("import threading; K = threading.Lock()", "K"), "cannot be inspected"),
        (Edit("import numpy; U = numpy.frompyfunc(len, 1, 1)", "U(x)"), "cannot be inspected"),
        (Edit("import importlib", "importlib.import_module(x)"), "may lead to any code"),
        (Edit("from importlib import import_module as load", "load(x)"), "may lead to any"),
        (Edit("import sys as s", "s.modules[x]"), "may lead to any"),
        (Edit("class A: pass", "A.__subclasses__()"), "may lead to any code"),
        (Edit("", "__main__.N", first="import __main__"), "the script itself"),
        (Edit("", "t.N", {"t.py": "N = ("}, "import t"), "SyntaxError"),
    ],
)
def test_doubt_is_raised_with_its_reason(edit, reason, tmp_path):
    with pytest.raises(Unfingerprintable, match=reason):
        observe(edit, tmp_path)
