"""Backends trained by gradient descent.

Imports run from the backends (`plain`, `debiased`) to `models`, and from both to `settings`. Only
`models` needs PyTorch, so a backend can be built, and its fitted scorer used, without it.
"""
