"""The assignment mechanism: by site, by cluster, or by a rule on a covariate."""
