"""Reads `&&`, `||`, `|` and `!` as the shell does.

The grammar hangs a redirect on a whole list or pipeline, where the shell gives it to the last command, and then makes
all of that one stage of a pipeline. So only the order of the commands and operators is taken from it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tree_sitter import Node

from goppi.shell.redirects import REDIRECTS


class Link(NamedTuple):
    """One pipeline of a list."""

    is_fallback: bool
    """It follows `||`."""
    is_negated: bool
    stages: list[tuple[Node, list[Node]]]
    """Each with its redirects."""


def links_of(node: Node, redirects: Sequence[Node]) -> list[Link]:
    links = [Link(False, False, [])]
    pending = [*reversed(redirects), node]
    while pending:
        node = pending.pop()
        kind = node.type
        if kind in ("list", "pipeline", "negated_command") or (
            kind == "redirected_statement" and node.children[0].type not in REDIRECTS
        ):
            pending += reversed(node.children)
        elif kind in ("&&", "||"):
            links.append(Link(kind == "||", False, []))
        elif kind == "!":
            links[-1] = links[-1]._replace(is_negated=not links[-1].is_negated)
        elif kind in REDIRECTS and links[-1].stages:
            links[-1].stages[-1][1].append(node)
        elif node.is_named and kind != "comment":
            links[-1].stages.append((node, []))
    return [link for link in links if link.stages]
