"""Embedding, clustering and searching bags."""
