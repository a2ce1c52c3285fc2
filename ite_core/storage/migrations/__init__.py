"""Migrations from earlier format versions."""
