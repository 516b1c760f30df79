"""One reader for each file format, each of which gives a `Source`."""
