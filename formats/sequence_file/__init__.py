"""Hadoop's SequenceFiles."""
