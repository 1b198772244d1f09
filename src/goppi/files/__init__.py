"""The files of a project: listing them, telling what has changed, and keeping copies.

Offers: branch, commits, digests, history, kinds, large_files, left_branches, listing, lost_work, ownership, protected,
repository, restoring, secret_files, shelf, snapshots, survey, tree, undo_plan, vault, versions, worktrees.
"""
