"""Checks that raise InputError for a study that the methods cannot analyse."""
