"""ADMIT, from Ashrafiamiri's thesis: an autoencoder that rebuilds or rejects, and random nullification."""
