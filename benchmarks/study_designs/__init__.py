"""Simulated studies of each design, with known effects, and the runner that measures them."""
