"""The tasks' side of a checkpoint: what they depend on, and how output is stored and restored."""
