"""Compressing a trained model: measure, share the budget, fit each weight, and tune."""
