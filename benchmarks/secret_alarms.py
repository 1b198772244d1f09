"""How often the `secrets` hook would hold the commit of published code, and how many made-up secrets it holds.

    python benchmarks/secret_alarms.py [FOLDER...]

The default folder is this environment's site-packages. Every text file is judged as if it were new.
"""

import random
import sys
import sysconfig
import time
from collections import Counter
from pathlib import Path

from goppi.controls.secret_commits import HistoryLeaks
from goppi.files.listing import walk_files
from goppi.files.secret_files import text_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.made_up_secrets import ALNUM, FILES, NAMES


def main() -> None:
    history, files, size, held = HistoryLeaks(()), 0, 0, 0
    start = time.process_time()
    for folder in sys.argv[1:] or [sysconfig.get_path("purelib")]:
        for name in walk_files(folder, skipped=frozenset({"__pycache__"})):
            if text := text_of(f"{folder}/{name}"):
                files, size = files + 1, size + len(text)
                if leaks := history.in_file(folder, name, text):
                    held += 1
                    print(f"{name}: {leaks[0].kind}, line {text.count(chr(10), 0, leaks[0].start) + 1}")
    print(f"{held} of {files:,} files held ({size / 1e6:.0f} MB, {time.process_time() - start:.0f} s of CPU)")

    chance, missed, tries = random.Random(1), Counter[str](), 20
    for kind, write in FILES.items():
        for _ in range(tries):
            text = write(chance.choice(NAMES), "".join(chance.choices(ALNUM, k=chance.randint(20, 40))))
            missed[kind] += not history.in_file("/project", "settings", text)
    total = len(FILES) * tries
    print(f"{total - missed.total()} of {total} random keys held, in {len(FILES)} formats. Missed: {dict(+missed)}")


if __name__ == "__main__":
    main()
