"""Discrete-time hazard models: of an event, of what competes with it, and of censoring."""
