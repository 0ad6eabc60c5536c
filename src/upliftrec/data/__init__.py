"""Logs, ids and the catalogue: as arrays, and read from and written to tables."""
