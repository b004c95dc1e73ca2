"""One reader per file format, each returning a Dataset, and the writers."""
