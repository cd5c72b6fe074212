"""From the files that attempts write to an output that is whole or absent."""
