"""Orders of contraction: one file for each method, and the search that tries them in turn."""
