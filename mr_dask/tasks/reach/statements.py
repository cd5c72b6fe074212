"""The top-level statements of a module's source, and what running each of them can do."""

import __future__

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from mr_dask.tasks.reach.bytecode import Uses, uses_of

# Calling these, decorating with them or deriving from them makes a value, and changes nothing.
_PLAIN = frozenset(
    """ABC Counter Decimal Enum Exception Flag Fraction Generic IntEnum NamedTuple OrderedDict Path
    Protocol StrEnum Struct TypeVar TypedDict ValueError abstractmethod array auto bytes cache
    cached_property classmethod compile contextmanager dataclass date datetime defaultdict deque
    dict enumerate field float frozenset getLogger int join len list lower lru_cache maketrans max
    min namedtuple object partial property range set setter sorted split staticmethod str sum
    timedelta tuple upper zip""".split()  # noqa: SIM905
)
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass(frozen=True, eq=False)
class Statement:
    code: CodeType
    uses: Uses
    # It changes nothing outside its module, so it may be run again.
    is_harmless: bool
    # It does nothing but bind names, so it matters only to code that uses them.
    only_binds: bool


@functools.lru_cache(maxsize=256)
def statements_of(source: bytes | str) -> list[Statement]:
    """Without the module's docstring, and what it does only as a script."""
    tree = ast.parse(source)
    body = tree.body[ast.get_docstring(tree) is not None :]
    plain, flags = set(_PLAIN), 0
    for node in body:
        if isinstance(node, _DEFINITIONS):
            plain.discard(node.name)
        elif isinstance(node, ast.ImportFrom):
            names = {alias.asname or alias.name for alias in node.names}
            if node.module == "__future__" and "annotations" in names:
                flags = __future__.annotations.compiler_flag
            elif node.module in ("mr_dask", "mr_dask.formats"):
                plain |= {name for name in names if name[0].isupper() or name == "batch_mapper"}
    statements = []
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            if not node.orelse:
                continue
            node = ast.copy_location(ast.If(node.test, [], node.orelse), node)
            node.body = [ast.copy_location(ast.Pass(), node)]
        code = compile(ast.Module([node], []), "<statement>", "exec", flags, dont_inherit=True)
        is_harmless = all(_is_harmless(each, plain) for each in _run_at_import(node))
        binds = isinstance(
            node, _DEFINITIONS | ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom
        )
        statements.append(Statement(code, uses_of(code), is_harmless, binds and is_harmless))
    return statements


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    deferred = node.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else []
    for child in ast.iter_child_nodes(node):
        if child not in deferred:
            yield from _run_at_import(child)


def _is_harmless(node: ast.AST, plain: set[str]) -> bool:
    if isinstance(node, ast.Attribute | ast.Subscript):
        return isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.AugAssign | ast.With | ast.While):
        return False
    called = [node.func] if isinstance(node, ast.Call) else []
    if isinstance(node, _DEFINITIONS):
        called = list(node.decorator_list)
    if isinstance(node, ast.ClassDef):
        called += [*node.bases, *(keyword.value for keyword in node.keywords)]
    return all(_last_name(each) in plain for each in called)


def _last_name(node: ast.expr) -> str | None:
    if isinstance(node, ast.Call | ast.Subscript):
        return _last_name(node.func if isinstance(node, ast.Call) else node.value)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)
