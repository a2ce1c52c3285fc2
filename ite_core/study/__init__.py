"""Construction of a study from a table: column roles, encoding and the data check."""
