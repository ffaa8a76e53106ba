"""Regions, quantity spaces and triples. Only numpy is used, since the add-on bundles this."""
