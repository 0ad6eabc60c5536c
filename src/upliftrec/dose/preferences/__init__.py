"""Who likes what: each user's interests and taste, and each item's quality."""
