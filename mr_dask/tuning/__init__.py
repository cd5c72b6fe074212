"""Measures a job at several block sizes and worker counts."""
