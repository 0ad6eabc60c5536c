"""Candidates and their values in, a list out."""
