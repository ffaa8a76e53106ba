"""The ways to find the regions of one variable."""
