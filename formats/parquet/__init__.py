"""Parquet files and tables."""
