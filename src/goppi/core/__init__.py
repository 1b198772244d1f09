"""The vocabulary that every other layer shares. Nothing here does I/O or names a vendor."""
