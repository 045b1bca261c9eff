"""The victims, built in or brought by a user, and their training."""
