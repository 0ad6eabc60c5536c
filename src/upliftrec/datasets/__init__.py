"""Public data sets: download, verify and read them."""
