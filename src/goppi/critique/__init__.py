"""Adversarial review of a change or of files, repeated with a fixer until a round is clean.

Offers: agents, history, rounds, subject.
"""
