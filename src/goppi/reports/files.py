"""Writes a suite or a matrix to the files that options name."""

import os
from pathlib import Path

from goppi.core.errors import UsageError
from goppi.engine.engine import Engine
from goppi.reports.ci import junit_xml
from goppi.reports.trial_rows import rows_as_csv, rows_as_json_lines, trial_rows
from goppi.suites.matrix_report import Report

_FORMATS = {".csv": rows_as_csv, ".jsonl": rows_as_json_lines, ".ndjson": rows_as_json_lines}


def write_junit(report: Report, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(junit_xml(report))


def check_export(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"--export takes a file whose name ends in .csv or .jsonl, and {path} is not one.")


def check_writable(path: Path) -> None:
    """Ahead of the trials, so that a slip in the name costs nothing."""
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise UsageError(f"{path} cannot be written, because of {nearest}. Name another file.")


def write_trials(engine: Engine, report: Report, path: Path) -> None:
    check_export(path)
    content = _FORMATS[path.suffix.lower()](trial_rows(engine, report))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
