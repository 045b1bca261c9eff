"""The defence at the level of a speller's character."""
