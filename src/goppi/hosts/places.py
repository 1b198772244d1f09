"""Finds the workspace that governs a host's session, and the git worktree that its agent is in."""

import functools
import os.path
from collections.abc import Mapping

from goppi.hosts.entries import SCOPE_VARIABLE, WORKSPACE_VARIABLE
from goppi.workspace.places import WORKSPACE_NAME, Place, locate


def place_of(starts: list[str], environ: Mapping[str, str]) -> Place:
    """The nearest workspace. One that was installed under another name than the usual can only be named."""
    start = starts[0]
    if environ.get("GOPPI_WORKSPACE"):
        return locate(None, start, environ)
    installed = environ.get(WORKSPACE_VARIABLE) if environ.get(SCOPE_VARIABLE, "").startswith("project") else None
    if installed and os.path.basename(installed) != WORKSPACE_NAME:
        return locate(installed, start, environ)
    if os.path.isabs(start) and os.path.isdir(f"{start}/{WORKSPACE_NAME}"):
        return _place_at(start, *(environ.get(name, "") for name in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")))
    places = [locate(None, each, environ) for each in dict.fromkeys(starts)]
    return next((place for place in places if place.is_project), places[0])


def worktree_of(place: Place, cwd: str | None, environ: Mapping[str, str]) -> str | None:
    """The project's root in the git worktree that holds `cwd`. All worktrees of a project share its runs."""
    if not cwd or not place.is_project or environ.get("GOPPI_WORKSPACE"):
        return None
    there = place if cwd == str(place.root) else locate(None, cwd, environ)
    return str(there.root) if there.runs == place.runs else None


@functools.lru_cache(32)
def _place_at(root: str, home: str, config: str, state: str) -> Place:
    """The usual case, in which no nearer workspace can appear. Locating one costs as much as a decision."""
    return locate(None, root, {"HOME": home, "XDG_CONFIG_HOME": config, "XDG_STATE_HOME": state})
