"""Adversarial training, behind `robust` and `guard`."""
