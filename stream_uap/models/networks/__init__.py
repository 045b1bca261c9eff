"""The built-in victims."""
