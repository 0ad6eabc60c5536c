"""Backends trained by gradient descent.

Their settings import without PyTorch, and so do their fitted scorers. Only `models` needs it.
"""
