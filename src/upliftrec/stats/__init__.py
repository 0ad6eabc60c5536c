"""Splits, intervals and metrics."""
