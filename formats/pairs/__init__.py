"""Our own files of pickled pairs."""
