"""Changes to a network that carry its arrays along. None of them fits a whole model."""
