"""Compares the walker with real bash, on scripts that only set variables and print them."""

import re
import shutil
import subprocess
from collections import Counter, defaultdict

import pytest
from support.shell_scripts import ENVIRON, Writer

from goppi.shell.catalog import Catalog
from goppi.shell.ledger import Ledger
from goppi.shell.places import Surroundings
from goppi.shell.scope import Scope
from goppi.shell.values import as_glob, is_known
from goppi.shell.walk import Walker

pytestmark = pytest.mark.skipif(
    not shutil.which("bash") or subprocess.run(["bash", "-c", "((BASH_VERSINFO >= 5))"], check=False).returncode != 0,
    reason="needs bash 5",
)
CATALOG = Catalog(())


class Watcher(Walker):
    """Notes the arguments of each numbered `printf`, in every way that it is followed."""

    def __init__(self, folder):
        super().__init__(CATALOG, Ledger(Surroundings(folder, folder, environ=ENVIRON)))
        self.possible = defaultdict(set)

    def run_words(self, words, scope, stdin):
        if words[:2] == ["printf", "%s|"]:
            self.possible[words[2]].add("".join(f"{word}|" for word in words[3:-1]))
        return super().run_words(words, scope, stdin)


def compare(script, folder):
    """Gives, for each `printf` that bash runs, how well goppi foresaw its arguments."""
    watcher = Watcher(str(folder))
    watcher.program(script, Scope(str(folder), environ=ENVIRON))
    done = subprocess.run(
        ["bash", "--norc", "-c", script],
        env={**ENVIRON, "PATH": "/usr/local/bin:/usr/bin:/bin"},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    for number, true in set(re.findall(r"(@\d+)\|([^@]*)@\|", done.stderr)):
        possible = watcher.possible[number]
        vague = [re.escape(as_glob(value)).replace(r"\*", ".+") for value in possible if not is_known(value)]
        if true in possible:
            yield "only" if len(possible) == 1 else "among"
        elif any(re.fullmatch(pattern, true) for pattern in vague):
            yield "unknown"
        else:
            yield f"{number} printed {true!r}, which is not in {possible}"


def test_the_possible_values_hold_the_true_one(tmp_path):
    counts = Counter()
    for seed in range(300):
        script = Writer(seed).script()
        results = Counter(compare(script, tmp_path))
        assert results.keys() <= {"only", "among", "unknown"}, script
        counts += results
    assert counts.total() > 500
    assert counts["unknown"] < 0.02 * counts.total()
    assert counts["only"] > 0.3 * counts.total()
    assert not list(tmp_path.iterdir())
