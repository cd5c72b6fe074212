"""`python -m mr_dask` is the `mr-dask` command."""

from mr_dask.cli.main import main

if __name__ == "__main__":
    main()
