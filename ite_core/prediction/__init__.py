"""Predictions for patients: intervals, curves, calibration and recalibration."""
