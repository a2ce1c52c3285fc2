"""Population-level analyses of AIPW scores."""
