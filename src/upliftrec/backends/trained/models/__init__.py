"""The PyTorch side of the trained backends: a model for each, and the loop that trains them."""
