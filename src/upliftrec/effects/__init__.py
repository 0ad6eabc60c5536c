"""What a category's share of a list does to its click rate."""
