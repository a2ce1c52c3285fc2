"""From a file to a table, and what each cell means."""
