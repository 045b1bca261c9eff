"""Crafting the reactive jammer, which `core.reactor` plays."""
