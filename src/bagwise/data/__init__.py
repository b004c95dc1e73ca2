"""Packed bags, their schema, labels and folds. Knows nothing of files or networks."""
