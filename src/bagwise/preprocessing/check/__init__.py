"""The check of new bags: which have no usable value, and which are unlike the training bags."""
