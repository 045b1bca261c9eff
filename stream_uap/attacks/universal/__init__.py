"""Attacks that find one template for all trials."""
