"""Compression, as streams."""
