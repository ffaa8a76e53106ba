"""Learn how a world works by watching it."""
