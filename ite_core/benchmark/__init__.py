"""Benchmarks with known ground truth: their data, metrics, tuning and runner."""
