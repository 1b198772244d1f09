"""Measures a model server against thresholds, before anyone relies on it.

Offers: meters, plan, qualification, tool_calling.
"""
