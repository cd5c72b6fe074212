"""Map output: how it is written, kept, fetched and merged."""
