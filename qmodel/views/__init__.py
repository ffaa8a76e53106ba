"""A model as text, a graph, a plot, a report or a planning domain."""
