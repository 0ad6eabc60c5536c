"""Scores and curves in, a list out."""
