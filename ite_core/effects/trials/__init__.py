"""Two-stage meta-analysis of several trials: estimates within each trial, then random effects."""
