"""How many everyday targets of real projects would need approval, and how long reading them takes.

    python benchmarks/started_scripts.py FOLDER...

Each package.json, Makefile, justfile and shell script under the folders is judged in a copy of its folder, without
git. That is the worst case: no commit and no `.gitignore` says which files can be had back. Nothing is run.
"""

import json
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from goppi.shell.analysis import ShellAnalyzer, Surroundings

TARGETS = ("build", "all", "test", "check", "lint", "install", "clean")
RUNNERS = {"package.json": "npm run", "Makefile": "make", "justfile": "just"}


def commands(file: Path) -> Iterator[tuple[str, str]]:
    """Each with the kind of its target."""
    text = file.read_text(errors="replace")
    if file.suffix == ".sh":
        yield "shell script", f"bash {file.name}"
    elif file.name == "package.json":
        try:
            scripts = json.loads(text).get("scripts") or {}
        except (ValueError, AttributeError):
            return
        yield from ((f"npm run {name}", f"npm run {name}") for name in TARGETS if name in scripts)
    else:
        named = (f"{RUNNERS[file.name]} {name}" for name in TARGETS if re.search(rf"(?m)^{name}\s*:", text))
        yield from ((command, command) for command in named)


def main(folders: list[str]) -> None:
    analyzer, seen = ShellAnalyzer(), set()
    asked: dict[str, list[bool]] = defaultdict(list)
    times = []
    for file in (path for folder in folders for path in sorted(Path(folder).rglob("*"))):
        if (file.name not in RUNNERS and file.suffix != ".sh") or not file.is_file() or file.read_bytes() in seen:
            continue
        seen.add(file.read_bytes())
        if not (found := list(commands(file))):
            continue
        with tempfile.TemporaryDirectory() as home:
            root = os.path.realpath(f"{home}/project")
            shutil.copytree(file.parent, root, symlinks=True, ignore=shutil.ignore_patterns("node_modules", ".git"))
            for kind, command in found:
                around = Surroundings(root, root, environ={"HOME": home})
                start = time.process_time()
                effects = analyzer.analyze(command, around).effects
                times.append(time.process_time() - start)
                held = [effect for effect in effects if effect.tier == "irreversible" and effect.script]
                asked[kind].append(bool(held))
                if held:
                    print(f"{file}: {command}: {held[0].summary} ({held[0].script})")
    for kind, results in sorted(asked.items()):
        print(f"{kind}: {sum(results)} of {len(results)}")
    slow = statistics.quantiles(times, n=100)[98]
    print(f"median {statistics.median(times) * 1000:.1f} ms, 99% {slow * 1000:.0f} ms, most {max(times) * 1000:.0f} ms")


if __name__ == "__main__":
    main(sys.argv[1:])
