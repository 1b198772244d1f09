"""The files of a project: listing them, telling what has changed, and keeping copies."""
