"""What a shell command reads, writes, deletes and sends, worked out without running it.

Offers: analysis, analyzers, arguments, file_texts, ledger, places, scope, values.
"""
