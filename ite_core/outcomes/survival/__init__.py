"""Times to an event, some of them censored: the data, its time grid, and unadjusted curves."""
