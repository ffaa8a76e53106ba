"""Pieces of scenes, for scene.py scripts to put together."""
