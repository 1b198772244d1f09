"""Measures a model server against thresholds, before anyone relies on it."""
