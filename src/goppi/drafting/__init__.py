"""Drafts a first policy from what a repository holds and what its instructions for agents say. It needs no model.

Offers: breaches, drafts, instructions, meanings, repository, stated_rules.
"""
