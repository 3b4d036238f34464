"""The ways to chain moves and fits into a search."""
