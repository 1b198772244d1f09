"""Where traces, tickets and receipts are kept."""
