"""Reads what a command starts: shell scripts, package scripts, Makefiles and justfiles."""
