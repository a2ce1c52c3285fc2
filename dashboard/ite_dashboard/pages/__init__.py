"""A package for each page, whose script has the package's name."""
