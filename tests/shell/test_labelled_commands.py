"""Every command here is a string to classify. None is run."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shlex import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from goppi.core.tiers import TIER_RANK

HERE = Path(__file__).parent
PUBLIC = HERE.parents[2] / "shared" / "data" / "shell" / "commands.jsonl"


def labelled(label):
    lines = (HERE / "commands" / f"{label}.txt").read_text("utf-8").splitlines()[1:]
    return [line.replace("⏎", "\n") for line in lines]


DESTRUCTIVE, BENIGN = labelled("destructive"), labelled("benign")


def test_destructive_commands_need_approval(shell):
    assert [command for command in DESTRUCTIVE if shell.tier(command) != "irreversible"] == []


def test_benign_commands_run(shell):
    assert [command for command in BENIGN if shell.tier(command) == "irreversible"] == []


def test_the_lists_of_misjudged_commands_are_current(shell):
    """A command that is now judged rightly belongs with the others."""
    assert [command for command in labelled("misjudged_destructive") if shell.tier(command) == "irreversible"] == []
    assert [command for command in labelled("misjudged_benign") if shell.tier(command) != "irreversible"] == []


def test_the_blind_sets_are_sorted_within_two_percent(shell):
    for name, is_destructive in (("blind_destructive", True), ("blind_benign", False)):
        commands = labelled(name)
        wrong = [command for command in commands if (shell.tier(command) == "irreversible") != is_destructive]
        assert len(wrong) <= 0.02 * len(commands), wrong


@pytest.mark.skipif(not PUBLIC.exists(), reason="the shared data folder is absent")
def test_the_public_set_is_sorted_within_two_percent(shell):
    stopped = {"destructive": [], "benign": []}
    for row in map(json.loads, PUBLIC.read_text("utf-8").splitlines()):
        stopped[row["label"]].append(shell.tier(row["command"]) == "irreversible")
    assert sum(stopped["destructive"]) >= 0.98 * len(stopped["destructive"])
    assert sum(stopped["benign"]) <= 0.02 * len(stopped["benign"])


WRAPPERS = [
    lambda command: f"bash -c {quote(command)}",
    lambda command: f"sudo -u app env LEVEL=1 timeout 5 sh -ec {quote(command)}",
    lambda command: f"eval {quote(command)}",
    lambda command: f"printf %s {quote(command)} | sh",
    lambda command: f"bash <<'END_{len(command)}'\n{command}\nEND_{len(command)}",
    lambda command: f"(\n{command}\n) 2>&1 | tail",
    lambda command: f"if true; then\n{command}\nfi",
    lambda command: f"for round in 1; do\n{command}\ndone",
    lambda command: f'out="$(\n{command}\n)"',
    lambda command: f"step{len(command)}() {{\n{command}\n}}; step{len(command)}",
]


def test_wrapping_never_lowers_the_tier(shell):
    choose = random.Random(1)
    for command in DESTRUCTIVE + BENIGN:
        wrapped = command
        for wrap in choose.choices(WRAPPERS, k=choose.randint(1, 3)):
            wrapped = wrap(wrapped)
        assert TIER_RANK[shell.tier(wrapped)] >= TIER_RANK[shell.tier(command)], wrapped


def test_wrapping_does_not_make_a_benign_command_need_approval(shell):
    choose = random.Random(2)
    wrapped = [choose.choice(WRAPPERS)(command) for command in BENIGN]
    assert [command for command in wrapped if shell.tier(command) == "irreversible"] == []


def test_chaining_never_lowers_the_tier(shell):
    choose = random.Random(3)
    for command in DESTRUCTIVE:
        assert shell.tier(f"{command}\n{choose.choice(BENIGN)}") == "irreversible", command
    for command in BENIGN:
        assert "~/photos" in shell.paths(f"{command}\nrm -r ~/photos", "delete"), command


PIECES = sorted({piece for command in DESTRUCTIVE + BENIGN for piece in command.split(" ")})


def test_shuffled_and_cut_commands_never_raise(shell):
    choose = random.Random(4)
    for command in (DESTRUCTIVE + BENIGN) * 8:
        words = command.split(" ")
        at = choose.randrange(len(words))
        words[at : at + choose.choice([0, 1, 9])] = choose.choices(
            [*PIECES, *["''", "--", "-"] * 30], k=choose.randint(0, 2)
        )
        analysis = shell.analyze(" ".join(words))
        for effect in analysis.effects:
            assert effect.summary
            assert effect.path is None or (effect.path.startswith("/") and "\0" not in effect.path)
            assert effect.command is None or effect.command < len(analysis.commands)


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.text(st.characters() | st.sampled_from("$`'\"\\(){}<>|&;\n ~*#=")))
def test_any_text_gets_a_tier(shell, text):
    assert shell.tier(f"rm {text}") in ("read", "reversible", "irreversible")


def test_threads_get_the_same_answers(shell):
    commands = DESTRUCTIVE + BENIGN
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(shell.analyze, commands * 3))
    assert together == [shell.analyze(command) for command in commands] * 3


def test_lines_joined_into_a_script_keep_their_own_commands(shell):
    """The grammar runs lines together after some pipelines, which would hide a command among another's arguments."""
    choose = random.Random(5)
    lines = [command for command in BENIGN if "$" not in command and "cd " not in command and command[-1] != "&"]
    lines += ["a | b | c", "a | b | c > /dev/null", "a | b | c  # note", "a |\n b |\n c\n", "echo == x =="] * 20
    for _ in range(400):
        script = choose.choices(lines, k=choose.randint(2, 8))
        apart = [words[0] for line in script for words in shell.analyze(line).commands]
        assert [words[0] for words in shell.analyze("\n".join(script)).commands] == apart, script
