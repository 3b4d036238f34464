"""The range guard: proving that a run stayed within floats, and running again if it did not."""
