"""Readers of files. Each gives one file's columns as they were saved, and knows nothing of logs."""
