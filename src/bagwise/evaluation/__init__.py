"""Cross-validation, checks for leaks, comparisons of models and scores of embeddings."""
