"""Runs and suites, written out for people and for other programs.

Offers: audit_entries, ci, divergence, files, matrix_table, sentences, summary, tag_table, trace_view.
"""
