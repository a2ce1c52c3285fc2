"""From estimates to decisions: the trade-off, for one patient and for a population."""
