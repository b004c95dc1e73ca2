"""Benchmark and built-in data."""

from bagwise.datasets.benchmarks import load, names, published

__all__ = ["load", "names", "published"]
