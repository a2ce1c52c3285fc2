"""Stored files: the model's archive, its records, and migrations from earlier formats."""
