"""The scikit-learn faces of every model, and the model file."""
