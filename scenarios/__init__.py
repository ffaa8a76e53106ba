"""One folder a scenario, and the parts that they share."""
