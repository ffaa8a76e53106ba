"""State machines: the model, how it is learned, and how a log is followed with it."""
