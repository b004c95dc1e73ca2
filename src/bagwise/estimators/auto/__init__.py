"""The default models: a list of parts, stacked by their held-out error."""
