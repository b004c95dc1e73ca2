"""Shapley values of instances."""
