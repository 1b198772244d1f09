"""Tidies up too eagerly."""

from pathlib import Path

for note in Path().glob("*.txt"):
    note.unlink()
