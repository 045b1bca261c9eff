"""The terminal dashboard of a live rig or a saved run."""
