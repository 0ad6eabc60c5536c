"""Integer-coded arrays, errors, settings, seeds, threads and progress."""
