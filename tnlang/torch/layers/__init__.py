"""Layers that stand in for PyTorch's, with a network for the weight."""
