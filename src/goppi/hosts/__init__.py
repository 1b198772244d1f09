"""The coding agents in which goppi enforces a policy: a folder for each, and what they share.

Offers: auditor, codec, copies, coverage, doctor, documents, entries, installing, inventory, launcher, origin, places,
registry, runtime, setup, target, transcripts.
"""
