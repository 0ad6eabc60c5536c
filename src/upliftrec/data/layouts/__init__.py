"""Logs that are not one row for each impression: requests with lists, and streams of events."""
