import functools
import gc
import importlib
import re
import sys
import threading
from contextlib import closing

import numpy
import pytest
from support.gates import eventually
from support.modules import importable, run_as_script, write_modules

from mr_dask import (
    HashPartitioner,
    Job,
    Sum,
    TaskContext,
    TotalOrderPartitioner,
    batch_mapper,
    formats,
)
from mr_dask.core.context import using_context
from mr_dask.tasks.reach import StateWatch, watch
from mr_dask.tasks.shipping.importing import Importer
from mr_dask.tasks.shipping.local_modules import Bundle, SourceModule
from mr_dask.tasks.shipping.pickling import pack, unpack

MODULES = {
    "tally.py": "seen = set()\ncount = 0\ndef note(x): seen.add(x)\ndef twice(x): return 2 * x",
    "relay.py": "from tally import note\ndef pass_on(x): note(x)",
    "tables.py": """
        import re
        from dataclasses import dataclass
        WORD, NAMES = re.compile("a+"), {"a": [1]}
        @dataclass
        class Row:
            x: str
        def look_up(x): return Row(x), NAMES.get(x), WORD.match(x)
    """,
    "loaded.py": "def load(): return []\nHELD = load()",
    "generic.py": "import functools\n@functools.singledispatch\ndef show(x): pass",
    "kit/__init__.py": "",
    "kit/state.py": "seen = []",
    "kit/pure.py": "from . import state\ndef same(x): return x",
}

# What comes before `def f(x):`, and its body.
PURE = {
    "regex": ("import re; W = re.compile('a+')", "W.findall(x), re.sub('a', 'b', x, flags=re.I)"),
    "logger": ("import logging; L = logging.getLogger('j')", "L.debug(x), logging.getLogger(x)"),
    "constants": ("D = {'a': [1]}; S = {'a', 'b'}", "D.get(x), x in S, x in {'c', 'd'}"),
    "lru_cache": ("import functools\n@functools.lru_cache(9)\ndef g(x): return x, 1", "g(x)"),
    "cache": ("import functools, re\n@functools.cache\ndef g(x): return re.compile(x)", "g(x)"),
    "singledispatch": ("import generic", "generic.show(x)"),
    "json": ("import json, math", "json.loads(json.dumps([x, math.pi, math.sqrt(2)]))"),
    "datetime": (
        "import datetime as d; from datetime import datetime; T = d.timedelta(1)",
        "datetime.strptime('2020', '%Y') + T, d.datetime.now(d.UTC)",
    ),
    "numpy": (
        "import numpy as np; A = np.arange(6.0).reshape(2, 3).T",
        "np.sum(np.add(A, np.pi)), np.linalg.norm(A), np.random.default_rng(0).random(), np.int64",
    ),
    "arrow": (
        "import pyarrow as pa, pyarrow.compute as pc; A = pa.array(['a'])",
        "pc.is_in(pc.utf8_lower(pa.array([x], pa.string())), A)",
    ),
    "hashlib": ("import hashlib, time", "hashlib.md5(x.encode()).digest(), time.sleep(0)"),
    "pathlib": ("from pathlib import Path; P = Path('a')", "str(P), hash(P), (P / x).exists()"),
    "environ": ("import os", "os.environ.get(x), os.path.join(x, os.sep)"),
    "print": ("import sys", "print(x), print(x, file=sys.stderr), sys.stdout.flush()"),
    "counter": ("from mr_dask import task_context", "task_context().increment(x)"),
    "dataclass": (
        "import dataclasses as d, pickle\n@d.dataclass(order=True)\n"
        "class R:\n x: str | None\n y: list[int] = d.field(default_factory=list)\nONE = R('a')",
        "repr(R(x)), R(x) < ONE, d.asdict(ONE), ONE.__reduce_ex__(5)",
    ),
    "enum": ("import enum\nclass E(enum.Flag):\n A = 1\n B = 2", "E.A | E.B, ~E.A, E(1).name"),
    "named tuple": (
        "import typing\nclass N(typing.NamedTuple):\n x: typing.Optional[str]\nONE = N('a')",
        "N(x)._replace(x=ONE.x)",
    ),
    "warning": ("import warnings", "warnings.warn(x), globals()"),
    "abc": (
        "import abc, typing\nT = typing.TypeVar('T')\nclass A(abc.ABC, typing.Generic[T]): pass",
        "isinstance(x, A), A.__annotations__",
    ),
    "its own closure": (
        "def g():\n n = 0\n def h():\n  nonlocal n\n  n += 1\n h()\n return n",
        "g()",
    ),
    "a pure function of a module with state": ("import tally", "tally.twice(x)"),
    "a lazy import": ("", "import tables; tables.look_up(x)"),
    "a lazy submodule": ("import kit", "from kit.pure import same; same(x)"),
    "a lazy library": ("", "import colorsys, json; colorsys.ONE_THIRD, json.dumps(x)"),
}
STATEFUL = {
    "set": ("seen = set()", "seen.add(x)", "f changes seen"),
    "nested": ("D = {'a': [[0]]}", "D['a'][0][0] += 1", "f changes D"),
    "comprehension": ("L = []", "[L.append(c) for c in x]", "f changes L"),
    "helper": ("L = []\ndef g(x): L.append(x)", "g(x)", "g changes L"),
    "default": ("def g(x, L=[]): L.append(x)", "g(x)", "g changes a default argument"),
    "closure": ("g = (lambda L: lambda x: L.append(x))([])", "g(x)", "changes L"),
    "function attribute": ("", "f.last = x", "f changes f.last"),
    "partial": ("import functools; g = functools.partial(list.append, [])", "g(x)", "changes g"),
    "bound method": ("add = set().add", "add(x)", "f changes add"),
    "instance": ("class C: pass\nc = C()", "c.last = x", "f changes c"),
    "slots": ("class C: __slots__ = ('last',)\nc = C()", "c.last = x", "f changes c"),
    "hidden from pickle": (
        "class C:\n def __getstate__(self): return {}\nc = C()",
        "c.last = x",
        "f changes c",
    ),
    "class attribute": ("class B: L = []\nclass C(B): pass", "C().L.append(x)", "changes B.L"),
    "new class attribute": ("class C: pass", "setattr(C, x, 1)", "C changes C."),
    "dict subclass": ("class D(dict): pass\nd = D()", "d[x] = 1", "f changes d"),
    "defaultdict": ("import collections as c; d = c.defaultdict(int)", "d[x]", "f changes d"),
    "deque": ("import collections as c; d = c.deque(maxlen=2)", "d.append(x)", "f changes d"),
    "array": ("import numpy; A = numpy.zeros(20_000)", "A[-1] += 1", "f changes A"),
    "own generator": ("import random; R = random.Random(0)", "R.random()", "f changes R"),
    "numpy generator": ("import numpy; R = numpy.random.default_rng(0)", "R.random()", "changes R"),
    "cached set": (
        "import functools\n@functools.cache\ndef g(): return set()",
        "g().add(x)",
        "set",
    ),
    "cached dict": (
        "import functools\n@functools.lru_cache\ndef g(): return {}",
        "g()[x] = 1",
        "dict",
    ),
    "environment": ("import os", "os.environ['MR_DASK_TEST_LAST'] = x", "f changes environ"),
    "module": ("import tally", "tally.note(x)", "note changes seen"),
    "module variable": ("import tally", "tally.count += 1", "f changes count"),
    "getattr": ("import tally", "getattr(tally, 'se' + 'en').add(x)", "changes tally.seen"),
    "globals": ("", "globals()['last'] = x", "f changes"),
    "lazy import": ("", "import tally; tally.note(x)", "f imports tally"),
    "lazy import of an import": ("", "import relay; relay.pass_on(x)", "f imports"),
    "lazy submodule": ("import kit", "from kit import state; state.seen.append(x)", "kit.state"),
    "lazy and computed": ("", "from loaded import HELD; HELD.append(x)", "f imports loaded"),
    "import_module": ("import importlib", "importlib.import_module('tally').note(x)", "tally"),
}
AT_ONCE = {
    "global": ("", "global n; n = 1", "f assigns n"),
    "nonlocal": (
        "def make(n):\n def g():\n  nonlocal n\n  n = 0\n return g\ng = make(0)",
        "g()",
        "g assigns n",
    ),
    "module variable": ("import tally", "tally.last = x", "f assigns tally.last"),
    "random": ("import random", "random.random()", "random generator"),
    "choice": ("from random import choice", "choice(x)", "random generator"),
    "numpy.random": ("import numpy.random", "numpy.random.rand()", "random generator"),
    "generator": ("G = (n for n in range(9))", "next(G)", "f uses G, which holds .*generator"),
    "count": ("import itertools; N = itertools.count()", "next(N)", "cannot be inspected"),
    "lock": ("import threading; K = [threading.Lock()]", "K", r"cannot be inspected \(lock"),
    "file": ("import os\nwith open(os.devnull) as F: pass", "F", "cannot be inspected"),
    "connection": ("import sqlite3; C = sqlite3.connect(':memory:'); C.close()", "C", "Connection"),
    "computed import": ("import importlib", "importlib.import_module(x)", "any code"),
    "large array": ("import numpy; A = numpy.broadcast_to(0, 10**12)", "A", "over 64 MiB"),
    "large bytes": ("B = bytes(65 << 20)", "B", "over 64 MiB"),
    "deep": ("L = []\nfor _ in range(100_000): L = [L]", "L", "too deeply"),
}


@pytest.fixture(autouse=True)
def own_modules(tmp_path, monkeypatch):
    monkeypatch.setenv("MR_DASK_TEST_LAST", "")
    write_modules(tmp_path, MODULES)
    with importable(tmp_path), using_context(TaskContext()):
        yield


def function(before, body, *, sent=False):
    f = run_as_script(f"{before}\ndef f(x):\n {body}")["f"]
    return unpack(pack(f)[0])[0] if sent else f


here_and_on_a_worker = pytest.mark.parametrize("sent", [False, True])


@pytest.mark.filterwarnings("ignore::UserWarning")
@here_and_on_a_worker
@pytest.mark.parametrize("case", PURE)
def test_pure_code_shows_no_change(case, sent):
    watched = StateWatch([f := function(*PURE[case], sent=sent)])
    for word in ("aa", "b", "aa"):
        assert watched.change() is None
        f(word)
    assert watched.change() is None


@here_and_on_a_worker
@pytest.mark.parametrize("case", STATEFUL)
def test_a_change_is_named(case, sent):
    *source, clause = STATEFUL[case]
    watched = StateWatch([f := function(*source, sent=sent)])
    assert watched.change() is None
    f("word")
    assert clause in watched.change()


@pytest.mark.parametrize("case", AT_ONCE)
def test_an_assignment_or_a_doubt_shows_before_any_call(case):
    *source, pattern = AT_ONCE[case]
    assert re.search(pattern, StateWatch([function(*source)]).change())


def test_a_module_that_was_imported_late_is_watched_from_then_on():
    watched = StateWatch([f := function("", "import tally; x and tally.note(x)")])
    assert "tally" not in sys.modules
    f("")
    assert watched.change() is None
    f("word")
    assert watched.change() == "note changes seen"


@pytest.mark.parametrize("wrap", [lambda f: f, functools.partial, batch_mapper])
def test_a_step_from_an_installed_package_is_watched_too(wrap, tmp_path):
    write_modules(folder := tmp_path / "site-packages", {"company.py": MODULES["tally.py"]})
    with importable(folder):
        watched = StateWatch([step := wrap(importlib.import_module("company").note)])
        assert watched.change() is None
        step("word")
        assert watched.change() == "note changes seen"


def test_a_lazy_import_is_checked_against_the_source_that_came_with_the_job():
    source = SourceModule("/elsewhere/sent.py", MODULES["tally.py"].encode())
    with closing(Importer.open(Bundle({"sent": source}, {}))) as sent, sent.in_effect(print):
        steps = [function("", f"import sent; sent.{name}(x)") for name in ("twice", "note")]
        watches = [StateWatch([step]) for step in steps]
        for step in steps:
            step("word")
        assert [bool(each.change()) for each in watches] == [False, True]


def test_none_of_the_users_code_is_run():
    calls = []

    class Spy:
        def __getattribute__(self, name):
            calls.append(name)

        def __reduce_ex__(self, protocol):
            calls.append("reduce")

    watched = StateWatch([Spy()])
    assert (watched.change(), calls) == (None, [])


def test_a_cached_value_can_be_a_root():
    model = {"weights": numpy.ones(3)}
    watched = StateWatch([model])
    assert watched.change() is None
    model["weights"][1] = 2
    assert watched.change() == "the task changes a dict"


def test_a_walk_that_takes_too_long_is_a_doubt(monkeypatch):
    monkeypatch.setattr(watch, "MAX_CPU_SECONDS", -1)
    assert "to check for changes" in StateWatch([[1]]).change()


def test_the_collector_takes_none_of_a_walks_time(monkeypatch):
    def noting(meter, data):
        was_enabled.add(gc.isenabled())
        write(meter, data)

    was_enabled, write = set(), watch._Meter.write
    monkeypatch.setattr(watch._Meter, "write", noting)
    assert StateWatch([[1]]).change() is None
    assert (was_enabled, gc.isenabled()) == ({False}, True)


def test_what_another_thread_changes_during_the_walk_is_a_change():
    class Item:
        pass

    items, stop = {n: Item() for n in range(2000)}, threading.Event()

    def churn():
        while not stop.is_set():
            items[object()] = items.pop(next(iter(items)))
            items[object()] = None

    watches = [StateWatch([items]) for _ in range(3)]
    (thread := threading.Thread(target=churn)).start()
    try:
        eventually(lambda: 0 not in items)
        assert all(each.change() for each in watches)
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("name", ["Text", "Csv", "JsonLines", "Parquet", "Avro", "Pairs"])
def test_our_own_parts_show_no_change_as_they_work(name, tmp_path):
    output = getattr(formats, f"{name}OutputFormat")(tmp_path / "out")
    source = getattr(formats, f"{name}InputFormat")(tmp_path / "out")
    pairs = formats.IterableInputFormat([("a", 1), ("b", 2)])
    parts = [output, source, pairs, Sum(), HashPartitioner(), TotalOrderPartitioner()]
    watched = StateWatch(parts)
    Job(pairs, reducer=parts[3], partitioner=parts[5], output=output).run("synchronous")
    assert Job(source).run("synchronous").records
    assert watched.change() is None
