"""The former home of `bagwise.io.table.join`."""

from bagwise.io.table.join import columns_of

__all__ = ["columns_of"]
