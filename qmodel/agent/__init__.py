"""Who acts in a world: a teacher's script, the actor, the explorer."""
