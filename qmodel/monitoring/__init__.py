"""Following a log with a model: its states, its visits and its surprises."""
