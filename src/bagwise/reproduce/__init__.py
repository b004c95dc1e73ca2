"""Rerunning the two papers' tables beside their printed figures."""
