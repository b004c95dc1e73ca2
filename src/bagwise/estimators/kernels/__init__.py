"""Kernel ridge regression on bags, with held-out predictions in closed form."""
