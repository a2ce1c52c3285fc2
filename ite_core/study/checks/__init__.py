"""Checks of a study: refusals, which raise InputError, and rules, which yield findings."""
