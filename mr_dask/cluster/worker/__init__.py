"""In each Dask worker: joins a run, runs its attempts, and serves its map output."""
