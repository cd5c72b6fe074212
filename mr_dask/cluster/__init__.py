"""The only user of `distributed`. Each folder holds the code of one process."""
