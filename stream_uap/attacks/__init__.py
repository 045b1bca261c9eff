"""Attacks: they propose a perturbation, and the caller judges it."""
