"""What every method shares: the protocol, groups of categories, and the verdict."""
