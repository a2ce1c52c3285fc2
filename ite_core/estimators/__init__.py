"""Estimators: they map features to conditional means of shape (patients, arms, targets)."""
