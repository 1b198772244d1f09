"""Compares a project's tests, their settings and their command with an earlier state."""
