"""Persistent storage for a user's studies, models and benchmark runs."""
