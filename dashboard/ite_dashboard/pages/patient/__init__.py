"""Components of the Patient page."""
