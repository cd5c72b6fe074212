"""In Dask's scheduler: passes a run's messages on, and ends a run that has lost its driver."""
