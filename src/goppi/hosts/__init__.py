"""What the programs that start a command for each hook, Claude Code and Codex, have in common."""
