"""What a shell command reads, writes, deletes and sends, worked out without running it."""
