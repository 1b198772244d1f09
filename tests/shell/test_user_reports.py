"""Faults that users have reported in other guards. Every command is a string to classify."""

from concurrent.futures import ThreadPoolExecutor


def test_a_commit_message_on_stdin_is_not_a_command(shell):
    assert shell.tier("git commit -F - <<'EOF'\nexplain why rm -rf ~/x is refused\nEOF") == "reversible"


def test_a_string_in_a_python_heredoc_is_not_a_delete(shell):
    analysis = shell.analyze("python3 - <<'PY'\nprint('rm -rf /srv')\nprint('shutil.rmtree(x)')\nPY")
    assert [(effect.kind, effect.tier) for effect in analysis.effects] == [("run", "reversible")]


def test_recursive_rm_without_force_is_irreversible(shell):
    (effect,) = shell.analyze("rm -r ~/photos").effects
    assert (effect.kind, effect.tier, effect.path) == ("delete", "irreversible", str(shell.home / "photos"))


def test_a_long_chain_of_reads_gets_the_same_verdict_under_load(shell):
    chain = " && ".join(f"grep -n word{number} README.md | head -3" for number in range(40))
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(shell.tier, [chain] * 48)) == {"read"}
