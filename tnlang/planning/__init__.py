"""From a network to a plan: orders, layouts and slices. Plans are plain data."""
