"""Population-level decisions: cost-effectiveness, policies, budgets and access."""
