"""The patch reader against Codex's own `apply_patch`. For a longer search, raise `CASES`."""

import re
import shutil
import subprocess

import pytest
from support.patches import case
from support.real_systems import TOOLS, program

from goppi.hosts.patch import parse_patch, patch_writes, text_of

CASES = 400


def disagreement(apply_patch, folder, seed):
    """Whether Codex applied the patch, and what the reader did not foresee."""
    files, patch = case(seed)
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "sub").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    before = contents(folder)
    writes = patch_writes(parse_patch(patch), str(folder), text_of)
    done = subprocess.run([apply_patch, patch], cwd=folder, env={"HOME": str(folder.parent)}, capture_output=True)
    after = contents(folder)
    if done.returncode:  # It may have changed some files before it failed.
        changed = {path for path, _ in before.items() ^ after.items()}
        return False, changed - {write.path for write in writes}
    foreseen = before | {write.path: write.content and re.sub("\r\n?", "\n", write.content) for write in writes}
    for write in writes:
        if write.deletes:
            del foreseen[write.path]
    return True, foreseen.items() ^ after.items()


def contents(folder):
    return {str(path): path.read_text("utf-8-sig") for path in folder.rglob("*") if path.is_file()}


@pytest.mark.real
def test_the_reader_foresees_what_codex_does(tmp_path):
    program("codex")
    (apply_patch := tmp_path / "apply_patch").symlink_to(
        next(TOOLS.glob("npm/node_modules/@openai/*/vendor/*/bin/codex"))
    )
    results = {seed: disagreement(apply_patch, tmp_path / "work", seed) for seed in range(CASES)}
    assert {seed: missed for seed, (_, missed) in results.items() if missed} == {}
    assert sum(applied for applied, _ in results.values()) > CASES / 5


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("*** Update File: a\n*** Move to: a\n+x", {"/p/a": None}),
        ("*** Add File:  a\n+x", {"/p/ a": "x\n"}),
        ("*** Update File: a\n+end\n@@\n one\n-two\n+2", {"/p/a": "  one\n2\nthree\nend\n"}),
    ],
)
def test_patches_that_codex_reads_in_its_own_way(body, expected):
    files = parse_patch(f"<<'EOF'\n*** Begin Patch\n{body}\n*** End Patch\nEOF\n")
    writes = patch_writes(files, "/p", lambda path: "  one\ntwo\nthree\n")
    assert {write.path: write.content for write in writes} == expected
