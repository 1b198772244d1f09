"""Keeps a trial's model replies, and serves them again.

Offers: client, tape.
"""
