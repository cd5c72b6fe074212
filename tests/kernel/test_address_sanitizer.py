import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support.requirements import require

ROOT = Path(__file__).parents[2]
TESTS = [
    "test_damaged_blocks.py",
    "test_sort_and_merge.py",
    "test_state_table.py",
    "test_values.py",
]
READ_PAST_THE_END = """
import pickle, pyarrow, ctypes
from mr_dask.kernel.collector import Collector
from mr_dask.kernel.columns import Column, Kind
from mr_dask.kernel.routing import Router
memory = (ctypes.c_int64 * 100)()
array = pyarrow.Array.from_buffers(pyarrow.int64(), 100, [None, pyarrow.py_buffer(memory)])
too_long = Column(Kind.INTEGERS, array, 101)
Collector(Router(1), None, pickle, 1 << 20, 1 << 20).add_columns(too_long, too_long, 0)
"""
# Checks are made by calls, which compile faster than inline ones.
FLAGS = "-O0 -fsanitize=address --param=asan-instrumentation-with-call-threshold=0"
# Most modules include these, so they are parsed only once.
COMMON_HEADERS = ["Python.h", "atomic", "cmath", "ios", "mutex", "stdexcept", "vector"]


def build_sanitized(folder):
    shutil.copytree(ROOT / "mr_dask", folder / "mr_dask", ignore=shutil.ignore_patterns("*.so"))
    shutil.copy(ROOT / "setup.py", folder)
    includes = "".join(f"#include <{name}>\n" for name in COMMON_HEADERS)
    (folder / "common.h").write_text(f"#define PY_SSIZE_T_CLEAN\n{includes}")
    python_headers = f"-I{sysconfig.get_path('include')}"
    precompile = ["g++", *FLAGS.split(), "-std=c++17", "-fPIC", python_headers, "common.h"]
    subprocess.run(precompile, cwd=folder, check=True)
    flags = dict.fromkeys(("CFLAGS", "CXXFLAGS"), f"{FLAGS} -include common.h")
    build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(build, cwd=folder, env=os.environ | flags, check=True)


def library(name):
    command = ["g++", f"-print-file-name={name}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.timeout(600)
def test_the_kernel_touches_no_memory_that_is_not_its_own(tmp_path):
    has_sanitizer = shutil.which("g++") and os.path.isabs(library("libasan.so"))
    require(bool(has_sanitizer), "g++ with AddressSanitizer is not installed")
    build_sanitized(tmp_path)

    def run(*arguments):
        sanitized = {
            "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
            "ASAN_OPTIONS": "detect_leaks=0",
            "PYTHONMALLOC": "malloc",
        }
        command, environment = [sys.executable, *arguments], os.environ | sanitized
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert "AddressSanitizer: heap-buffer-overflow" in run("-c", READ_PAST_THE_END).stderr
    tests = [str(Path(__file__).with_name(name)) for name in TESTS]
    result = run("-m", "pytest", "-qs", "-p", "no:cacheprovider", *tests)
    assert result.returncode == 0, result.stdout + result.stderr
