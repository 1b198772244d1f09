"""Runs and suites, written out for people and for other programs.

Offers: ci, divergence, files, matrix_table, sentences, summary, trace_view.
"""
