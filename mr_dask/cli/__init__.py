"""The mr-dask command."""
