"""Simulated EEG for demos and tests. It is tuned to be as hard as real EEG, and is no evidence about it."""

from stream_uap.data.simulate.session import simulate

__all__ = ["simulate"]
