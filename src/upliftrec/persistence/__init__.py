"""The model file, its table of classes, and the migrations between its formats."""
