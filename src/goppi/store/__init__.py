"""Where traces, tickets and receipts are kept.

Offers: local, memory, opening.
"""
