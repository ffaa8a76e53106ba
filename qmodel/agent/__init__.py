"""Who acts in a world: a teacher's script, the planner, the explorer."""
