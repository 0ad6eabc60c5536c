"""Choose settings on validation data."""
