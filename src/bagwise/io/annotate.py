"""The former home of `bagwise.io.table.annotate`."""

from bagwise.io.table.annotate import annotate, type_labels

__all__ = ["annotate", "type_labels"]
