"""The former home of `bagwise.io.table.annotate`."""

from bagwise.io.table.annotate import SIDES, annotate, type_labels

__all__ = ["SIDES", "annotate", "type_labels"]
