"""Runs Hadoop Streaming command lines."""
