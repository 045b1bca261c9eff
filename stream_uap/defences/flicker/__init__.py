"""The steps that `guard` and `cancel` take on SSVEP, where the user's own response repeats as an attack does."""
