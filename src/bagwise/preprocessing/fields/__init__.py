"""The kinds of field in a schema: how each is recognised, and what features it gives."""
