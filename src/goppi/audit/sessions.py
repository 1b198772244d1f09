"""Reads a folder of the hosts' transcripts, and puts their calls to the policy. Nothing is stored."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct, structs

from goppi.audit.findings import Finding, finding
from goppi.core.errors import Location, Problem
from goppi.core.policy import Policy
from goppi.core.wording import counted
from goppi.engine.engine import Engine
from goppi.hosts.registry import HOSTS
from goppi.learning.importing import import_transcripts
from goppi.learning.replaying import HookEffect, replay
from goppi.store.memory import MemoryStore

MOST_FILES = 200


class SessionReport(Struct, kw_only=True):
    total: int = 0
    tool_calls: int = 0
    hosts: list[str] = []
    files_left_out: int = 0
    """The oldest, beyond `MOST_FILES` of a host."""
    hooks: dict[str, HookEffect] = {}
    """What each would have done."""


def is_transcript(path: Path) -> bool:
    return path.is_file() and any(_is_hosts(name, path) for name in HOSTS)


def audit_sessions(
    path: Path, policy: Policy, environ: Mapping[str, str], unreadable: list[Problem]
) -> tuple[SessionReport, list[Finding]]:
    report, store, files = SessionReport(), MemoryStore(), dict[str, str]()
    engine = Engine(structs.replace(policy, hooks=[]), store, quiet=True)
    for host in HOSTS:
        if found := sorted(_transcripts(host, path), key=os.path.getmtime, reverse=True):
            imported = import_transcripts(engine, host, found[:MOST_FILES], environ)
            unreadable += imported.unreadable
            files |= {run.run_id: run.files[0] for run in imported.runs}
            report.hosts.append(host)
            report.tool_calls += sum(run.tool_calls for run in imported.runs)
            report.files_left_out += len(found[MOST_FILES:])
    if files:
        report.total, report.hooks = len(files), replay(policy, store, list(files)).hooks
    return report, list(_findings(report, files))


def _transcripts(host: str, path: Path) -> Iterator[Path]:
    patterns = HOSTS[host].transcript_reader.files
    files = [path] if path.is_file() else [file for pattern in patterns for file in path.rglob(pattern)]
    return (file for file in files if file.is_file() and _is_hosts(host, file))


def _is_hosts(host: str, file: Path) -> bool:
    reader = HOSTS[host].transcript_reader
    with contextlib.suppress(OSError):
        return any(map(file.match, reader.files)) and any(reader.parts(str(file)))
    return False


def _findings(report: SessionReport, files: dict[str, str]) -> Iterator[Finding]:
    fix = "`goppi install` stops such calls. To see them all, use `goppi import` and then `goppi replay`."
    for name, effect in report.hooks.items():
        if (count := effect.blocked + effect.held) and effect.examples:
            example = max(effect.examples, key=lambda each: each.decision != "warn")
            message = f"'{name}' would have held or blocked {counted(count, 'call')}, such as: {example.subject}"
            yield finding("risky_call", name, Location(files[example.run_id]), message, fix)
