"""What one attempt at a task does. Nothing here knows of Dask."""
