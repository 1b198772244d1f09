"""This folder is on the `PYTHONPATH` of a trial's `command:` agent."""
