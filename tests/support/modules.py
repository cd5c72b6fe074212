"""Modules of a user's, written to a folder and imported in this process."""

import importlib
import linecache
import sys
import textwrap
from contextlib import contextmanager


def write_modules(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    importlib.invalidate_caches()
    linecache.checkcache()


@contextmanager
def importable(folder):
    """Afterwards, no module from the folder stays imported."""
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        own = {path.stem for path in folder.iterdir()}
        for name in set(sys.modules) - before:
            if name.partition(".")[0] in own:
                del sys.modules[name]
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote_bytecode


def run_as_script(source, file="job.py"):
    """The variables that the script leaves."""
    variables = {"__name__": "__main__", "__file__": str(file)}
    exec(compile(textwrap.dedent(source), str(file), "exec", dont_inherit=True), variables)
    return variables
