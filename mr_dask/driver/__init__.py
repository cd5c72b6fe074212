"""Runs a program from start to commit, knowing nothing of Dask."""
