"""`mr-dask cat`."""

from mr_dask.cli.options import InputOptions, Paths


def cat(paths: Paths, *, reading: InputOptions) -> None:
    """Print files, or a job's output folder.

    Text is decompressed. Parquet, Avro and SequenceFiles are printed a record to a line.
    """
    from mr_dask.cli.printing import print_files

    print_files(paths, reading)
