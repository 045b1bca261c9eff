"""A grid of experiments from a recipe: planned as jobs, run by workers, and kept in a folder."""
