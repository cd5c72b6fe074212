"""Files that hold one JSON array."""
