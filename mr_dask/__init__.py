"""Hadoop's MapReduce model for Python, on Dask and fsspec."""


from mr_dask.kernel.folds import Max, Min, Sum


def __getattr__(name):
    import importlib
    import pathlib
    import re

    root = pathlib.Path(__file__).parent
    for source in sorted(root.glob("*.py")) + sorted(root.glob("[cpstk]*/*.py"), reverse=True):
        if re.search(rf"^(class|def) {name}\b", source.read_text(), re.M):
            module = ".".join(source.relative_to(root).with_suffix("").parts)
            return getattr(importlib.import_module(f"mr_dask.{module}"), name)
    raise AttributeError(name)
