"""Runs and suites, written out for people and for other programs."""
