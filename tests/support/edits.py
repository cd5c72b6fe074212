"""Edits to a user's project: those that change what its mapper gives, and those that cannot.

A project is a script, `job.py`, which defines `mapper` and `reducer`, and perhaps modules beside
it. Each mapper takes `RECORDS`, so a test may append a job to the script and run it.
"""

import textwrap
from dataclasses import dataclass, field

RECORDS = [(0, "ab ba"), (1, "abc")]


@dataclass(frozen=True)
class Edit:
    """`[[old|new]]` marks what differs. The mapper yields `repr(result)`, where `x` is the text."""

    script: str
    result: str
    modules: dict[str, str] = field(default_factory=dict)
    # Lines of the mapper before its result.
    first: str = "pass"

    def files(self, *, edited):
        script = (
            f"{textwrap.dedent(self.script)}\n"
            f"def mapper(key, x):\n    {self.first}\n    yield key, repr(({self.result}))\n"
        )
        if "reducer" not in script:
            script += "def reducer(key, values):\n    yield key, list(values)\n"
        files = {"job.py": script, **self.modules}
        return {name: _choose(textwrap.dedent(text), edited) for name, text in files.items()}


def _choose(text, edited):
    start, *marked = text.split("[[")
    for piece in marked:
        choices, rest = piece.split("]]", 1)
        start += choices.split("|")[edited] + rest
    return start


_HELPER = {"helper.py": "def f(x):\n    return x * [[2|3]]"}
_PACKAGE = {
    "kit/__init__.py": "",
    "kit/inner.py": "from .deep import N",
    "kit/deep.py": "N = [[1|2]]",
}

CHANGING = {
    "a literal": Edit("", "x * [[2|3]]"),
    "an operator": Edit("", "len(x) [[+|-]] 1"),
    "a method's name": Edit("", "x.[[upper|title]]()"),
    "a keyword's name": Edit("", "dict([[a|b]]=1)"),
    "a constant": Edit("N = [[2|3]]", "x * N"),
    "a constant that a query names": Edit("import pandas\nN = [[2|3]]", "pandas.eval('N + 1')"),
    "1 to 1.0": Edit("N = [[1|1.0]]", "N"),
    "1 to True": Edit("N = [[1|True]]", "N"),
    "1.0 to True in the code": Edit("", "[[1.0|True]]"),
    "the sign of zero": Edit("N = [[0.0|-0.0]]", "N"),
    "text to bytes": Edit("N = [[|b]]'a'", "N"),
    "a list to a tuple": Edit("N = [[list|tuple]]('ab')", "N"),
    "a set to a frozenset": Edit("N = [[set|frozenset]]('a')", "N"),
    "a dict's order": Edit("D = dict([[a=1, b=2|b=2, a=1]])", "list(D)"),
    "a set's member": Edit("S = {'a', 'b', '[[abc|d]]'}", "x in S"),
    "a set in the code": Edit("", "x in {'a', 'b', '[[abc|d]]'}"),
    "the order of a set of numbers": Edit("S = set(([[0, 8|8, 0]]))", "list(S)"),
    "two names for one list": Edit("A = []; B = [[A|list()]]", "A is B"),
    "a default": Edit("def f(x, n=[[2|3]]): return x * n", "f(x)"),
    "a keyword's default": Edit("def f(x, *, n=[[2|3]]): return x * n", "f(x)"),
    "a closure's value": Edit("f = (lambda n: lambda x: x * n)([[2|3]])", "f(x)"),
    "a function's attribute": Edit("def f(): pass\nf.n = [[2|3]]", "f.n"),
    "a comprehension": Edit("N = [[2|3]]", "[c * N for c in x]"),
    "the reach of a try": Edit(
        """
        def f(x):
            try:
                try:
                    x = len(x)[[
                    x = 1 // 0|]]
                except ArithmeticError:
                    return "inner"[[|
                x = 1 // 0]]
            except ArithmeticError:
                return "outer"
        """,
        "f(x)",
    ),
    "a regex": Edit("import re; R = re.compile('[[a|b]]')", "R.findall(x)"),
    "a regex's flags": Edit("import re; R = re.compile('A', [[0|re.I]])", "R.findall(x)"),
    "a partial": Edit("import functools; f = functools.partial(max, '[[a|z]]')", "f(x)"),
    "a bound method": Edit("f = '[[-|+]]'.join", "f(x)"),
    "a library's function": Edit("from math import [[floor|ceil]] as f", "f(0.5)"),
    "a library": Edit("import [[math|cmath]] as m", "m.sqrt(4)"),
    "a class attribute": Edit("class C: n = [[2|3]]", "C.n"),
    "a method": Edit("class C:\n def f(self): return [[2|3]]\nc = C()", "c.f()"),
    "a property": Edit("class C:\n @property\n def n(self): return [[2|3]]", "C().n"),
    "a base class": Edit("class A: n = 1\nclass B: n = 2\nclass C([[A|B]]): pass", "C.n"),
    "a base's method": Edit("class A:\n def f(_): return [[2|3]]\nclass C(A): pass", "C().f()"),
    "an instance": Edit("class C: pass\nc = C(); c.n = [[2|3]]", "c.n"),
    "a slot": Edit("class C: __slots__ = ('n',)\nc = C(); c.n = [[2|3]]", "c.n"),
    "a dataclass": Edit("import dataclasses as d\n@d.dataclass\nclass C: n: int = [[2|3]]", "C()"),
    "an enum": Edit("import enum\nclass E(enum.Enum): A = [[2|3]]", "E.A.value"),
    "a named tuple": Edit("import collections as c; N = c.namedtuple('N', '[[a|b]]')", "N(1)"),
    "a decorator": Edit(
        """
        import functools
        def times(n):
            return lambda f: functools.wraps(f)(lambda x: f(x) * n)
        @times([[2|3]])
        def f(x): return x
        """,
        "f(x)",
    ),
    "a cached function": Edit("import functools\n@functools.cache\ndef f(): return [[2|3]]", "f()"),
    "an array's item": Edit("import numpy; A = numpy.zeros(5000); A[2500] = [[2|3]]", "A.sum()"),
    "an array's type": Edit("import numpy; A = numpy.zeros(2, '[[i8|f8]]')", "A.tolist()"),
    "an array's shape": Edit("import numpy; A = numpy.zeros(([[2, 3|3, 2]]))", "A.tolist()"),
    "an Arrow array": Edit("import pyarrow; A = pyarrow.array((1, [[2|3]]))", "A.to_pylist()"),
    "a docstring that is read": Edit("def f(): '[[a|b]]'", "f.__doc__"),
    "an annotation that is read": Edit("def f(x: [[int|str]]): pass", "f.__annotations__"),
    "a helper in a module": Edit("from helper import f", "f(x)", _HELPER),
    "a module's attribute": Edit("import helper", "helper.f(x)", _HELPER),
    "a module's constant": Edit("from kit.inner import N", "N", _PACKAGE),
    "a module in a closure": Edit(
        "def make():\n import helper\n return lambda x: helper.f(x)\nf = make()", "f(x)", _HELPER
    ),
    "a lazy import": Edit("", "helper.f(x)", _HELPER, "import helper"),
    "a lazy import of a name": Edit("", "f(x)", _HELPER, "from helper import f"),
    "a lazy, relative import": Edit("", "kit.inner.N", _PACKAGE, "import kit.inner"),
    "a lazy import under a name": Edit("", "i.N", _PACKAGE, "import kit.inner as i"),
    "a lazy import in a module": Edit(
        "from outer import g",
        "g(x)",
        {"outer.py": "def g(x):\n from helper import f\n return f(x)", **_HELPER},
    ),
    "a star import": Edit(
        "", "outer.f(x)", {"outer.py": "from helper import *", **_HELPER}, "import outer"
    ),
    "a statement that fills a table": Edit(
        "", "t.T", {"t.py": "T = {}\nU = T\nU['a'] = [[2|3]]"}, "import t"
    ),
    "a function that registers itself": Edit(
        "",
        "t.T[0]()",
        {
            "t.py": "T = []\nimport plugin",
            "plugin.py": "import t\n@t.T.append\ndef f(): return [[2|3]]",
        },
        "import t",
    ),
    "getattr on a module": Edit("import helper", "getattr(helper, 'F'.lower())(x)", _HELPER),
    "getattr on a lazy package": Edit("", "getattr(kit, 'deep').N", _PACKAGE, "import kit.inner"),
    "a module as a value": Edit("import helper\ndef g(m): return m.f", "g(helper)(x)", _HELPER),
    "import_module": Edit("import importlib", "importlib.import_module('helper').f(x)", _HELPER),
    "globals": Edit(
        "from t import g", "g()", {"t.py": "N = [[2|3]]\ndef g(): return globals()['N']"}
    ),
    "eval": Edit("", "t.g()", {"t.py": "N = [[2|3]]\ndef g(): return eval('N')"}, "import t"),
    "a module's __getattr__": Edit(
        "import t", "t.n", {"t.py": "def __getattr__(name):\n return {'n': [[2|3]]}.get(name)"}
    ),
}

_BOTH_STEPS = {
    "steps.py": """
        '''[[Steps|Both steps]].'''
        import re[[|; import json]]
        WORD, LIMIT = re.compile("a"), 1
        FLOOR = [[1|2]]
        class Splitter:
            '''[[Splits|Finds]].'''
            def split(self, x): return WORD.findall(x)[[|  # All of them.
        ]]
        def f(x): return Splitter().split(x)
        def total(key, values):
            yield key, [[list|sorted]](values) * FLOOR
        if __name__ == "__main__":
            print([[1|2]])
    """
}

HARMLESS = {
    "a comment": Edit("def f(x):[[|  # Why.\n    # More.]]\n    return x", "f(x)"),
    "line numbers": Edit("[[|\n\n\n]]def f(x):\n    return (x,[[ |\n        ]]1)", "f(x)"),
    "a docstring": Edit("def f(x):\n    '[[Old|New]].'\n    return x", "f(x)"),
    "a first docstring": Edit("def f(x):\n    [[|'New.']]\n    x.upper()", "f(x)"),
    "a class's docstring": Edit("class C:\n    [[|'New.']]\n    n = 1", "C.n"),
    "an inner docstring": Edit(
        "def f():\n def g():\n  [[|'New.']]\n  return 1\n return g()", "f()"
    ),
    "quotes": Edit("""S = [['a'|"a"]]""", "S"),
    "how equal texts were made": Edit("A = 'a b'; B = [[A|' '.join('ab')]]", "A, B"),
    "the order of a set's texts": Edit("S = {[['a', 'b', 'c'|'c', 'b', 'a']]}", "x in S"),
    "the order of definitions": Edit("[[A = 1; B = 2|B = 2; A = 1]]", "A, B"),
    "sets of several kinds": Edit(
        """
        import enum
        class E(enum.Enum): A = 'a'; B = 'b'; C = 'c'
        class Tags(frozenset): pass
        S = {E.A, E.B, E.C, ('a', 'b'), None, b'c', frozenset('xyz'), Tags('uvw')}[[|  # Mixed.]]
        """,
        "x in S, x in {'p', 'q', 'r', 's'}",
    ),
    "an unused constant": Edit("N = 1; M = [[2|3]]", "N"),
    "an unused function": Edit("[[|def g(): return 1]]", "x"),
    "an unused import": Edit("[[|import numpy]]", "x"),
    "an unused module": Edit("import helper", "x", _HELPER),
    "the reducer": Edit("def reducer(key, values):\n    yield key, [[list|sorted]](values)", "x"),
    "the reducer, in a module": Edit("from steps import f, total as reducer", "f(x)", _BOTH_STEPS),
    "the reducer, by attribute": Edit("import steps", "steps.f(x)", _BOTH_STEPS),
    "the reducer, in a lazy module": Edit("", "steps.f(x)", _BOTH_STEPS, "import steps"),
    "the reducer, beside a job": Edit(
        "from steps import f",
        "f(x)",
        {
            "steps.py": """
                from mr_dask import Job
                from mr_dask.formats import IterableInputFormat
                def f(x): return x
                def total(key, values): yield key, [[1|2]]
                job = Job(IterableInputFormat({}), reducer=total)
            """
        },
    ),
}
