"""Bundled studies, simulators and the covariates that benchmarks use."""
