"""Cross interpolation: a tree built from few entries of a tensor, which it chooses itself."""
