"""The sampling design of a cohort, and the estimates that it gives."""
