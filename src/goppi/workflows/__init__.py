"""Steps that run in order, with a contract checked between each two.

Offers: contracts, harnesses, loading, running, specs, status, verifying.
"""
