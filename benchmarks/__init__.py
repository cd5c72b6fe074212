"""Measurements of mr_dask against its targets and its peers. Run `python -m benchmarks --help`."""
