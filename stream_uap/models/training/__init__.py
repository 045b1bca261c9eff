"""Trials as tensors, and the loop that fits a module to them."""
