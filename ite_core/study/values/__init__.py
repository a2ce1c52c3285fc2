"""Analysis of a column's values: missing-value codes, stated ranges and withheld labels."""
