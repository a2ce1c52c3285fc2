"""Background jobs, which run in worker processes."""
