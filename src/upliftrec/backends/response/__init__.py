"""The default backend: a response model of interests, item quality and personal taste."""
