"""Who likes what: fit, score a block of users, embed a history."""
