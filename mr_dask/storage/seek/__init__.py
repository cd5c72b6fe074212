"""Indexes through which compressed files are read from the middle."""
