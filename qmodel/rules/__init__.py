"""Interval rules with deadlines, their search, and the cuts that they call for."""
