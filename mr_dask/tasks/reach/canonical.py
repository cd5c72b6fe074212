"""A walk that gives equal values one digest, in any process and whatever its hash seed."""

import dis
import functools
import hashlib
import os
from bisect import bisect_left
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from mr_dask.tasks.reach.walker import Walker

# A longer tuple is written once, however often it is met.
_SHORT_TUPLE = 32
_HAS_DOCSTRING = 1 << 26
_DOCSTRING_READERS = ("__doc__", "getdoc")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


class CanonicalWalker(Walker):
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        super().__init__(SimpleNamespace(write=self.hash.update))
        # Kept apart, as they count only if some code reads them.
        self.docstrings: list[Any] = []
        self.reads_docstrings = False
        self._texts: dict[type, dict[Any, Any]] = {str: {}, bytes: {}}
        self._sets: dict[int, tuple[Any, Any]] = {}

    def write_all(self) -> None:
        for _ in self.write_each():
            pass

    def persistent_id(self, obj: Any) -> Any:
        """A stand-in for what pickle would write by the accident of its address or hash."""
        kind = type(obj)
        if kind is str or kind is bytes:
            return self._texts[kind].setdefault(obj, obj)
        if kind is tuple and 0 < len(obj) <= _SHORT_TUPLE:
            return [0, *obj]
        if kind is frozenset and len(obj) <= _SHORT_TUPLE:
            return [1, *_in_order(obj)]
        if kind is set or kind is frozenset:
            if id(obj) not in self._sets:
                self._sets[id(obj)] = obj, [2 if kind is set else 1, *_in_order(obj)]
            return self._sets[id(obj)][1]
        return None

    def describe_object(self, value: Any) -> Any:
        if value is os.environ or value is getattr(os, "environb", os.environ):
            return "environment"
        return super().describe_object(value)

    def meet_definition(self, definition: Any) -> None:
        self.docstrings.append(definition.__doc__)
        if type(definition) is FunctionType and definition.__annotations__:
            self.add(definition.__name__, "an annotation", definition.__annotations__)

    def describe_code(self, code: CodeType) -> Any:
        description, docstrings, reads_docstrings = _disassembled(id(code), code)
        self.docstrings += docstrings
        self.reads_docstrings |= reads_docstrings
        return description


# A job's steps often reach the same module. The id keeps apart code objects that compare equal.
@functools.lru_cache(maxsize=4096)
def _disassembled(identity: int, code: CodeType) -> tuple[Any, list[Any], bool]:
    """Its instructions, free of the places that lines and docstrings take up.

    With them come its docstrings, and whether it reads any.
    """
    docstrings = [first for first in code.co_consts[:1] if type(first) is str]
    bytecode = dis.Bytecode(code)
    steps: list[dis.Instruction] = []
    for step in bytecode:
        if step.opname == "STORE_NAME" and step.argval in ("__doc__", "__firstlineno__"):
            if steps[-1].opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
                docstrings += [steps.pop().argval][: step.argval == "__doc__"]
                continue
        elif step.opname in ("NOP", "EXTENDED_ARG"):
            continue
        steps.append(step)
    reads_docstrings = any(step.argval in _DOCSTRING_READERS for step in steps)
    offsets = [step.offset for step in steps]

    def argument(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasconst:
            return code.co_consts[step.arg or 0]
        if step.opcode in _JUMPS:
            return bisect_left(offsets, step.argval)
        return step.argrepr if step.opcode in dis.hasname else step.arg

    handlers = [
        ([bisect_left(offsets, offset) for offset in entry[:3]], *entry[3:])
        for entry in bytecode.exception_entries  # type: ignore[attr-defined]
    ]
    description = (
        (code.co_name, code.co_flags & ~_HAS_DOCSTRING),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        [list(names) for names in (code.co_varnames, code.co_cellvars, code.co_freevars)],
        [[step.opcode, argument(step)] for step in steps],
        handlers,
    )
    return description, docstrings, reads_docstrings


def digest_of(value: Any) -> bytes:
    walker = CanonicalWalker()
    walker.add("", "", value)
    walker.write_all()
    return walker.hash.digest()


def _in_order(items: Any) -> list[Any]:
    kinds = set(map(type, items))
    # No seed moves numbers, so their order is something that a result can rest on.
    if kinds <= {int, float, bool}:
        return list(items)
    return sorted(items) if kinds == {str} else sorted(items, key=_sort_key)


def _sort_key(item: Any) -> bytes:
    """Leaves out the variables that its class uses, among which may be the set itself."""
    walker = CanonicalWalker()
    walker.dump(item)
    return walker.hash.digest()
