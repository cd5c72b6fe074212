"""Runs stages of tasks, on Dask or in this process."""
