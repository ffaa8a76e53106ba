"""What is learned: its types, model.json and its migrations, and simulation."""
