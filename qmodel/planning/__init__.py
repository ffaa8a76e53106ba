"""Goals, the search for a plan, steering, and PDDL."""
