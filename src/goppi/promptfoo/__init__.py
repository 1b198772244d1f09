"""Turns a promptfoo configuration into fixtures. None of its code is run.

Offers: importing.
"""
