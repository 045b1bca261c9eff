"""The built-in victims, one to a file."""
