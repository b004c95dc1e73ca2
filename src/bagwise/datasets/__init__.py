"""Benchmark and built-in data."""
