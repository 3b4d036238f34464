"""Changing an author's text, and keeping all of it that still holds."""
