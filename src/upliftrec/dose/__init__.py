"""The default method: a model of a click, and lists filled by it."""
