"""Installs the programs that the `real` tests run against, into `.tools/` or the folder that GOPPI_TOOLS names.

    python scripts/install_real_systems.py [PART ...]

A part that is already there at its pinned version is left alone. Needs npm and micromamba on PATH.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
TOOLS = Path(os.environ.get("GOPPI_TOOLS") or SCRIPTS.parent / ".tools").resolve()

NPM_PACKAGES = [
    "@anthropic-ai/claude-code@2.1.358",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@openai/codex@0.177.4",
    "cc-safety-net@2.4.5",
]
# Each in a folder of its own, so that a new pin for one reinstalls no other.
SEPARATE_NPM_PACKAGES = {
    "gemini-cli": "@google/gemini-cli@0.72.0",
    "copilot-cli": "@github/copilot@1.0.102",
    "jest": "jest@30.5.2",
    "vitest": "vitest@4.1.12",
    "opencode": "opencode-ai@1.19.5",
    "openai-node": "openai@6.30.1",
}
CONDA_PACKAGES = {
    "llama": "llama.cpp=9222=cpu*",
    "ollama": "ollama=0.24.0=cpu*",
    "temporal": "temporalio-cli=1.7.0",
    "postgres": "postgresql=18.6",
    "go": "go-nocgo=1.26.3",
    "rust": "rust=1.96.0",
}
SAMPLE_PACKAGE = "sqlparse==0.5.3"
SAMPLE_UV = "uv==0.14.0"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
# Debian keeps one version of a package for each release, so these cannot be pinned.
DEBIAN_PACKAGES = ["chromium", "iverilog"]


class InstallError(Exception):
    pass


def run(*command: str | Path, **variables: str) -> None:
    if not shutil.which(command[0]):
        raise InstallError(f"{command[0]} is not on PATH. Install it and run this again.")
    finished = subprocess.run(
        command,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if finished.returncode:
        raise InstallError(
            f"{' '.join(map(str, command))} exited with {finished.returncode}:\n{finished.stdout[-3000:]}"
        )


def install_once(part: str, pin: str, install: Callable[[Path], None]) -> None:
    """The stamp is written last, so an install that was interrupted starts again from an empty folder."""
    folder = TOOLS / part
    stamp = folder / "installed.txt"
    if stamp.exists() and stamp.read_text() == pin:
        return
    shutil.rmtree(folder, ignore_errors=True)
    install(folder)
    stamp.write_text(pin)


def install_npm(packages: list[str], folder: Path) -> None:
    folder.mkdir()
    run("npm", "install", "--prefix", folder, "--save-exact", "--no-audit", "--no-fund", *packages)


def install_conda(package: str, folder: Path) -> None:
    create = ("micromamba", "create", "--yes", "--prefix", folder, "--override-channels", "--channel", "conda-forge")
    run(*create, package, MAMBA_ROOT_PREFIX=str(TOOLS / "conda-cache"))


def install_model(folder: Path) -> None:
    folder.mkdir()
    run(sys.executable, SCRIPTS / "convert_to_gguf.py", MODEL, MODEL_REVISION, folder / "smollm2.gguf")


def install_rust(install: Callable[[], None]) -> None:
    """It is over a gigabyte, so a cargo that is on PATH is used instead."""
    if not shutil.which("cargo"):
        install()


def install_sample_package(folder: Path) -> None:
    """The source of a public package for agents to work on, with a pip and a uv for them to run."""
    run(sys.executable, "-m", "venv", folder)
    pip = (folder / "bin/python", "-m", "pip", "--disable-pip-version-check")
    run(*pip, "install", SAMPLE_UV)
    run(*pip, "download", "--no-deps", "--no-binary", SAMPLE_PACKAGE.split("==")[0], "--dest", folder, SAMPLE_PACKAGE)
    next(folder.glob("*.tar.gz")).rename(folder / "source.tar.gz")


def install_debian() -> None:
    missing = [package for package in DEBIAN_PACKAGES if not shutil.which(package)]
    if not missing:
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise InstallError(f"Install {' and '.join(missing)} with your system's package manager and run this again.")
    run("apt-get", "update")
    run("apt-get", "install", "--yes", "--no-install-recommends", *missing, DEBIAN_FRONTEND="noninteractive")


PARTS: dict[str, Callable[[], None]] = {
    "npm": partial(install_once, "npm", " ".join(NPM_PACKAGES), partial(install_npm, NPM_PACKAGES)),
    **{
        part: partial(install_once, part, pin, partial(install_npm, [pin]))
        for part, pin in SEPARATE_NPM_PACKAGES.items()
    },
    **{part: partial(install_once, part, pin, partial(install_conda, pin)) for part, pin in CONDA_PACKAGES.items()},
    "model": partial(install_once, "model", f"{MODEL}@{MODEL_REVISION}", install_model),
    "sample-package": partial(install_once, "sample-package", f"{SAMPLE_PACKAGE} {SAMPLE_UV}", install_sample_package),
    "debian": install_debian,
}
PARTS["rust"] = partial(install_rust, PARTS["rust"])


def install_in_turn(parts: list[str]) -> bool:
    installed = True
    for part in parts:
        try:
            PARTS[part]()
            print(f"{part}: ready", flush=True)
        except InstallError as error:
            print(f"{part}: {error}", file=sys.stderr, flush=True)
            installed = False
    return installed


def main(parts: list[str]) -> int:
    if unknown := [part for part in parts if part not in PARTS]:
        print(f"Unknown part: {', '.join(unknown)}. Use any of: {', '.join(PARTS)}.", file=sys.stderr)
        return 2
    TOOLS.mkdir(parents=True, exist_ok=True)
    # The conda parts share a package cache, so they take turns; the others run beside them.
    queues = [
        [part for part in parts if part in CONDA_PACKAGES],
        *([part] for part in parts if part not in CONDA_PACKAGES),
    ]
    with ThreadPoolExecutor(len(queues)) as pool:
        return 0 if all(list(pool.map(install_in_turn, queues))) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PARTS)))
