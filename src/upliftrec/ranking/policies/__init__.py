"""The diversity and bandit policies, which re-rank by a rule of their own."""
