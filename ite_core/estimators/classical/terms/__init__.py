"""Stepwise regression on products of linear, step and hinge functions and arm indicators."""
