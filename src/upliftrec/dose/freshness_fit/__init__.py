"""Fit `dose.freshness` to what the click model and the preference model leave unexplained."""
