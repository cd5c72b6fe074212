"""tar and zip archives, read in place."""
