"""A user's own classifier: opened, probed, and kept as data."""
