"""External validation on a new cohort."""
