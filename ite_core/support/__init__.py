"""Whether a study supports an estimate for a patient."""
