"""Recognises secrets: by their shape, by the name they stand under, and by the environment."""

MASK = "[masked]"
