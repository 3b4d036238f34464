"""Back ends, which turn a plan into functions: generated NumPy, and an interpreter."""
