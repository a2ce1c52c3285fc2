"""Outcomes and costs: their families, measures and utilities."""
