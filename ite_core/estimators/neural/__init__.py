"""Neural estimators: a shared trainer, and one module for each method."""
