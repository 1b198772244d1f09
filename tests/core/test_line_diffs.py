import random
import subprocess

from goppi.core.line_diffs import unified_diff


def test_git_applies_every_diff(tmp_path):
    chance, wanted, patch = random.Random(0), {}, []
    for number in range(60):
        before, after = (chance.choices("abcdefghij"[: number % 10 + 1], k=chance.randrange(40)) for _ in range(2))
        if number % 2:
            after = [line for line in before if chance.random() < 0.9] + after[:1]
        (tmp_path / f"{number}.txt").write_text("".join(f"{line}\n" for line in before))
        wanted[f"{number}.txt"] = after
        patch += unified_diff(before, after, f"{number}.txt")
    subprocess.run(["git", "apply", "-p0"], cwd=tmp_path, input="\n".join([*patch, ""]), text=True, check=True)
    assert {name: (tmp_path / name).read_text().splitlines() for name in wanted} == wanted
