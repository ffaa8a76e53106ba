"""qmodel's end inside Blender: it steps the physics, acts, sees, and serves what it sees."""
