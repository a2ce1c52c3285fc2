"""Numerical routines on arrays, shared by estimators, inference, checks and explanations."""
