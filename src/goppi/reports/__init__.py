"""Runs and suites, written out for people and for other programs.

Offers: ci, divergence, sentences, trace_view.
"""
