"""Crafting the reactive jammer, which `core.reactive` plays."""
