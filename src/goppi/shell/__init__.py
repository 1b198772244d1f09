"""What a shell command reads, writes, deletes and sends, worked out without running it.

Offers: analysis, analyzers, arguments, checkouts, file_texts, forge_writes, ledger, places, pushes, scope, steps,
values, workspaces.
"""
