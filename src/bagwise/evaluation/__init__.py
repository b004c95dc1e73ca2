"""Cross-validation, comparisons and the papers' benchmarks."""
