"""Rules that keep individual patients out of stored and printed aggregates."""
