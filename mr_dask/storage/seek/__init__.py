"""Indexes through which gzip and bzip2 files are read from the middle."""
