"""Models on the pooled leaves of a tree, which need no network."""
