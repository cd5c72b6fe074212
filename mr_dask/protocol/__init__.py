"""The contracts between a job and its formats: splits, readers, writers and the commit."""
