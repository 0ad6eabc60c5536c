"""The `upliftrec` command: thin shells over the Python calls."""

from upliftrec.cli.app import main

__all__ = ["main"]
