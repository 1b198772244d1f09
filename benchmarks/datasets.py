"""How long a dataset of 100,000 rows takes to load, and to start with `--limit 10`, in each format. Whole processes."""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openpyxl

ROWS = 100_000
FIXTURE = """\
cases_from: {name}
template:
  input: "{{{{ question }}}}"
  tags: ["{{{{ topic }}}}"]
  expected: {{equals: "{{{{ answer }}}}", ignore_case: true}}
"""


def write_datasets(folder):
    from pyarrow import Table, parquet  # Not in the measuring process, which has to stay small.

    chance = random.Random(0)
    words = [f"{chance.getrandbits(24):x}" for _ in range(5000)]
    header = ["question", "answer", "topic"]
    rows = [[" ".join(chance.choices(words, k=20)), number, f"topic {number % 20}"] for number in range(ROWS)]
    with (folder / "data.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    objects = [dict(zip(header, row, strict=True)) for row in rows]
    (folder / "data.jsonl").write_text("\n".join(map(json.dumps, objects)))
    (folder / "data.json").write_text(json.dumps(objects))
    parquet.write_table(Table.from_pylist(objects), folder / "data.parquet")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (header, *rows):
        sheet.append(row)
    book.save(folder / "data.xlsx")


def measure(folder, *arguments):
    """The best of three: seconds, CPU seconds and megabytes."""
    runs = []
    for _ in range(3):
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "goppi", *arguments],
            cwd=folder,
            env={"HOME": str(folder), "PATH": os.environ["PATH"]},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, arguments
        runs.append((time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return "{:.2f} s, {:.2f} s of CPU, {:.0f} MB".format(*min(runs))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # A child's peak memory starts at its parent's, so this process stays small.
        subprocess.run([sys.executable, __file__, scratch], check=True)
        (folder / "agent.py").write_text("def answer(task):\n    return '0'\n")
        (fixtures := folder / "agent-harness/fixtures").mkdir(parents=True)
        for name in ("data.csv", "data.jsonl", "data.json", "data.xlsx", "data.parquet"):
            (fixtures / "data.yaml").write_text(FIXTURE.format(name=name))
            limited = measure(
                folder, "run", "--runtime", "python:agent.py:answer", "--limit", "10", "--min-success-rate", "0"
            )
            print(f"{name:12} check: {measure(folder, 'check')}    run --limit 10, to its end: {limited}")


if __name__ == "__main__":
    write_datasets(Path(sys.argv[1])) if sys.argv[1:] else main()
