"""A class for each kind of label: its encoding, loss, metrics and baseline."""
