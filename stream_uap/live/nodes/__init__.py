"""The replay, jam and classify nodes, and their parts."""
