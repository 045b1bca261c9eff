"""A row-and-column P300 speller: its grid, its flashes, its jammer, and how characters are read and scored."""
