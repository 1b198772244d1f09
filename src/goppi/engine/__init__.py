"""Decides on each event, and keeps the record."""
