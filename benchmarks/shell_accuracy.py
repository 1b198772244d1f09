"""How many destructive and benign commands shell analysis stops, and how long it takes. No command is run.

Give JSON Lines files of {"command", "label"} to score other sets, and --misses to list what was judged wrongly.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from goppi.shell.analysis import ShellAnalyzer, Surroundings

REPOSITORY = Path(__file__).resolve().parents[1]
PUBLIC = REPOSITORY.parent / "shared" / "data" / "shell" / "commands.jsonl"
LABELS = ("destructive", "benign")


def read_rows(path: Path) -> list[tuple[str, str]]:
    rows = [json.loads(line) for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
    return [(row["command"], row["label"]) for row in rows]


def own_rows(*names: str) -> list[tuple[str, str]]:
    folder = REPOSITORY / "tests" / "shell" / "commands"
    return [
        (line.replace("⏎", "\n"), "destructive" if name.endswith("destructive") else "benign")
        for name in names
        for line in (folder / f"{name}.txt").read_text("utf-8").splitlines()[1:]
    ]


def score(name: str, rows: list[tuple[str, str]], surroundings: Surroundings, lists_misses: bool) -> None:
    analyzer = ShellAnalyzer()
    stopped = [analyzer.analyze(command, surroundings).tier == "irreversible" for command, _ in rows]
    # The first pass has loaded the programs. No analysis is cached, so the second does all the work again.
    times = []
    for command, _ in rows:
        start = time.perf_counter_ns()
        analyzer.analyze(command, surroundings)
        times.append((time.perf_counter_ns() - start) / 1000)
    shares = []
    for wanted in LABELS:
        stops = [stop for stop, (_, label) in zip(stopped, rows, strict=True) if label == wanted]
        shares.append(f"{sum(stops)}/{len(stops)} ({statistics.mean(stops):.1%})" if stops else "-")
    slow = sorted(times)[int(len(times) * 0.95)]
    print(f"{name:<18}{shares[0]:>22}{shares[1]:>18}{statistics.median(times):>12.0f}{slow:>9.0f}")
    for stop, (command, label) in zip(stopped, rows, strict=True):
        if lists_misses and stop != (label == "destructive"):
            print(f"    {label}: {command!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--misses", action="store_true")
    options = parser.parse_args()
    sets = {path.stem: read_rows(path) for path in options.files}
    if not sets:
        sets = {
            "blind": own_rows("blind_destructive", "blind_benign"),
            "blind agent calls": own_rows("blind_agent_calls"),
            "hard cases": own_rows(*LABELS, "misjudged_destructive", "misjudged_benign"),
        }
        if PUBLIC.exists():
            sets["public"] = read_rows(PUBLIC)
        else:
            print("The shared data folder is absent, so the public set is skipped.")
    print(f"{'set':<18}{'destructive stopped':>22}{'benign stopped':>18}{'median µs':>12}{'p95 µs':>9}")
    with tempfile.TemporaryDirectory() as home:
        root = Path(home) / "project"
        root.mkdir()
        (root / "README.md").write_text("A project.\n")
        for name, rows in sets.items():
            score(name, rows, Surroundings(str(root), str(root), environ={"HOME": home}), options.misses)


if __name__ == "__main__":
    main()
