"""Learns from recorded runs: imports, replays, statistics, drafted remedies, export and pruning."""
