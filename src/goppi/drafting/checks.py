"""Finds the commands that run a repository's tests."""

import contextlib
import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from goppi.drafting.repository import Repository

_PYTHON_RUNNERS = {
    "uv.lock": "uv run",
    "poetry.lock": "poetry run",
    "pdm.lock": "pdm run",
    "Pipfile.lock": "pipenv run",
}
_NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
}
LOCK_FILES = {**{name: runner.split()[0] for name, runner in _PYTHON_RUNNERS.items()}, **_NODE_LOCKS}
_NODE_RUNNERS = {"npm": "npx --no-install", "pnpm": "pnpm exec", "yarn": "yarn", "bun": "bunx"}
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_PYTHON_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "pytest.ini", "requirements.txt", "manage.py")
_MANIFESTS = (*_PYTHON_PROJECT, "package.json", "go.mod", "Cargo.toml")
_PART = re.compile(r"(?!docs?/|examples?/|vendor/|third_party/|tests?/)([\w-]+/)[^/]+")


class CheckCommand(Struct, frozen=True):
    language: str
    run: str
    sources: tuple[str, ...]
    folder: str = ""
    """Where it runs: empty, or a name with a slash at its end."""


def find_test_commands(repository: Repository) -> list[CheckCommand]:
    """Those of the root, and of each folder just below it that is a project in another language."""
    found = list(_commands_in(repository, ""))
    if not found and re.search(r"^test\s*:(?!=)", repository.text("Makefile"), re.MULTILINE):
        return [CheckCommand("make", "make test", ("*",))]
    parts = (part[1] for name in repository.files if name.endswith(_MANIFESTS) and (part := _PART.fullmatch(name)))
    at_root = {each.language for each in found}
    return found + [
        each
        for folder in dict.fromkeys(parts)
        for each in _commands_in(repository, folder)
        if each.language not in at_root
    ]


def _commands_in(repository: Repository, folder: str) -> Iterator[CheckCommand]:
    files = [name.removeprefix(folder) for name in repository.files if name.startswith(folder)]
    if run := _python(repository, folder, files):
        yield CheckCommand("python", run, ("*.py",), folder)
    if run := _node(repository, folder):
        yield CheckCommand(
            "node", run, ("*.js", "*.jsx", "*.mjs", "*.cjs", "*.ts", "*.tsx", "*.vue", "*.svelte"), folder
        )
    if "go.mod" in files and any(name.endswith("_test.go") for name in files):
        yield CheckCommand("go", "go test ./...", ("*.go",), folder)
    if "Cargo.toml" in files:
        whole = " --workspace" if "[workspace]" in repository.text(f"{folder}Cargo.toml") else ""
        yield CheckCommand("rust", f"cargo test{whole} --no-fail-fast", ("*.rs",), folder)


def _python(repository: Repository, folder: str, files: list[str]) -> str | None:
    tests = [name for name in files if _PYTHON_TEST.search(name)]
    is_project = any(name in files for name in _PYTHON_PROJECT)
    if not tests or not (is_project or not any(name.endswith(_MANIFESTS) for name in files)):
        return None
    runner = next((run for lock, run in _PYTHON_RUNNERS.items() if (repository.root / folder / lock).exists()), "")
    if runner == "uv run":  # A check that rewrote the lock file would have no result.
        runner += " --frozen" + _where_uv_finds_pytest(repository.text(f"{folder}pyproject.toml"))
    own = next(
        (name for name in (".venv/bin/python", "venv/bin/python") if (repository.root / folder / name).exists()), None
    )
    python = f"{runner} python" if runner else own or "python3"
    clues = [*_PYTHON_PROJECT, *(name for name in files if re.search(r"requirements.*\.(txt|in)$", name)), *tests[:20]]
    texts = [repository.text(folder + name) for name in clues]
    if not any("pytest" in text for text in texts) and not any(name.endswith("conftest.py") for name in files):
        if "manage.py" in files:
            return f"{python} manage.py test"
        if all("unittest" in text for text in texts[-len(tests[:20]) :]):
            is_loose = tests[0].startswith("tests/") and "tests/__init__.py" not in files
            return f"{python} -m unittest" + " discover -s tests" * is_loose
    return f"{python} -m pytest -q --junitxml={{report}}"


def _where_uv_finds_pytest(pyproject: str) -> str:
    """By itself, `uv run` installs the group `dev` and no extra."""
    with contextlib.suppress(tomllib.TOMLDecodeError, AttributeError):
        settings = tomllib.loads(pyproject)
        project, groups = settings.get("project", {}), settings.get("dependency-groups", {})
        if "pytest" in str([project.get("dependencies"), groups.get("dev"), settings.get("tool", {}).get("uv")]):
            return ""
        for option, lists in (("--group", groups), ("--extra", project.get("optional-dependencies", {}))):
            for name in sorted(lists, key=lambda name: not name.startswith("test")):
                if "pytest" in str(lists[name]) and re.fullmatch(r"[\w-]+", name):
                    return f" {option} {name}"
    return ""


def _node(repository: Repository, folder: str) -> str | None:
    try:
        package: dict[str, Any] = dict(json.loads(repository.text(f"{folder}package.json")))
        script = str(dict(package.get("scripts") or {}).get("test") or "")
    except (ValueError, TypeError):
        return None
    locked = (
        tool for at in (folder, "") for lock, tool in _NODE_LOCKS.items() if (repository.root / at / lock).exists()
    )
    declared = str(package.get("packageManager")).partition("@")[0]
    manager = declared if declared in _NODE_RUNNERS else next(locked, "npm")
    if script and not re.search(r"no tests?\b|--watch(?!\w*=false)|vitest (watch|dev)", script, re.IGNORECASE):
        waits = re.search(r"vitest(?! (--)?run)|(react-scripts|craco) test", script)  # They watch, except in CI.
        return f"{'CI=true ' if waits else ''}{manager} {'run ' * (manager == 'bun')}test"
    installed = f"{package.get('devDependencies')} {package.get('dependencies')}"
    direct = next((run for name, run in (("vitest", "vitest run"), ("jest", "jest")) if f"'{name}'" in installed), None)
    return direct and f"{_NODE_RUNNERS[manager]} {direct}"
