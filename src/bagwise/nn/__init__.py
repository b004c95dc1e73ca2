"""Stacked layers, pooling, encoders and losses."""
