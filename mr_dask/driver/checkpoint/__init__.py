"""The driver's side of a checkpoint: which tasks are found there, and which are entered."""
