"""The World contract, and the worlds that keep it."""
