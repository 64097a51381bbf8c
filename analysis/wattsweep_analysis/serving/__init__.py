"""Chooses settings for a server under live traffic, from what its metrics page shows."""
