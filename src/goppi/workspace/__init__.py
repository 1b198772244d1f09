"""Finds, reads and validates the files of a workspace.

Offers: branches, dead_patterns, fixtures, frontmatter, hook_problems, loading, memory, places, reader, scaffold,
schemas, scopes, skill_evals, skill_folders, skills, table_files, tables, untrusted.
"""
