"""Variables that no sensor shows, invented where one visible state has different futures."""
