"""The per-record loops, compiled: coding, collecting, sorting, merging and line scanning."""
