"""Listens for a loop in the stream, and changes no decision."""
