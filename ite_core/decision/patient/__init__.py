"""Decision support for one patient: the result, its trade-offs and its missing values."""
