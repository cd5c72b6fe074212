"""The edge to fsspec: listing, ranged reads, block locations and codecs."""
