"""How much of Python's standard library masking changes, and how fast it is. With `--show`, the changed lines."""

import json
import sys
import sysconfig
import time
from pathlib import Path

from goppi.core.masking import Masker

LEFT_OUT = {"site-packages", "test", "tests", "idle_test"}
"""Tests hold passwords and keys, which ought to be masked."""


def library():
    root = Path(sysconfig.get_path("stdlib"))
    paths = [path for path in sorted(root.rglob("*.py")) if LEFT_OUT.isdisjoint(path.relative_to(root).parts)]
    return {path.relative_to(root): path.read_text(encoding="utf-8", errors="replace") for path in paths}


def timed(texts):
    """The masked texts, and MB for each second of CPU time. Each has its own masker, as if a run of its own read it."""
    start = time.process_time()
    masked = [Masker({}).text(text) for text in texts]
    return masked, sum(len(text.encode()) for text in texts) / 1e6 / (time.process_time() - start)


def main():
    files = library()
    masked, speed = timed(list(files.values()))
    changed = []
    for (path, text), after in zip(files.items(), masked, strict=True):
        kept = set(after.splitlines())
        changed += [f"{path}: {line.strip()}" for line in text.splitlines() if line not in kept]
    if "--show" in sys.argv:
        print(*changed, sep="\n")
    lines = sum(len(text.splitlines()) for text in files.values())
    print(f"Python {sys.version.split()[0]}: {len(changed)} of {lines:,} lines changed ({len(changed) / lines:.4%})")
    print(f"source code: {speed:.1f} MB/s, and {timed(list(files.values()))[1]:.1f} once the patterns are compiled")
    for rows in (2_000, 8_000):
        line = json.dumps([{"note": "fetched with curl ", "token": f"madeUp{row:020}"} for row in range(rows)])
        print(f"one line of JSON with {rows:,} tokens: {timed([line])[1]:.2f} MB/s")


if __name__ == "__main__":
    main()
