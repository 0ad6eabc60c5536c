"""Public data sets with a randomly exposed part: download, verify and read them."""
