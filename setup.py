"""Finds the packages, and builds the kernel. Everything else is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

KERNEL = Path("mr_dask/kernel")

extensions = [
    Extension(
        f"mr_dask.kernel.{source.stem}",
        [str(source)],
        language="c++",
        include_dirs=[str(KERNEL)],
        depends=[str(header) for header in KERNEL.glob("*.h")],
        extra_compile_args=["-std=c++17", "-g0"],
    )
    for source in sorted(KERNEL.glob("*.pyx"))
]

setup(
    packages=[
        *find_packages(include=["mr_dask*"], exclude=["mr_dask.formats*"]),
        *(f"mr_dask.{name}" for name in find_packages(include=["formats*"])),
    ],
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        cache=os.environ.get("CYTHON_CACHE_DIR", False),
        compiler_directives={"language_level": 3, "cdivision": True, "auto_pickle": False},
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
