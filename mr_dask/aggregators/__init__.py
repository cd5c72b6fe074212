"""Reducers that fold values one at a time, and so can begin on the map side."""
