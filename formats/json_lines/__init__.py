"""One JSON value on each line."""
