"""From cells to features: the parser of values, the schema and the scaler."""
