"""Subtracts what repeats in the stream, and turns down what is still too loud."""
