"""The model file, and the one validated way to restore a model."""
