"""Learns from recorded runs: imports, replays, drafted remedies and export.

Offers: exporting, importing, promotion, replaying.
"""
