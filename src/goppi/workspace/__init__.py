"""Finds, reads and validates the files of a workspace."""
