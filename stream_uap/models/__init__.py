"""The victims, one per file, and the loop that fits them."""
