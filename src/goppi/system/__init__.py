"""The machine: processes, files and users' Python code."""
