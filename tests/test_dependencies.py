"""An installed goppi has only what pyproject.toml declares, and has to install without a compiler."""

import ast
import functools
import importlib.metadata
import re
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def imported_modules():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((alias.name, path) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module, path


@functools.cache
def files_of(requirement):
    return [str(file) for file in importlib.metadata.distribution(Requirement(requirement).name).files]


@functools.cache
def is_declared(module):
    """By the files of each distribution, since several share a namespace such as `opentelemetry`."""
    declared = [
        *PROJECT["dependencies"],
        *(each for extra in PROJECT["optional-dependencies"].values() for each in extra),
    ]
    starts = (f"{module.replace('.', '/')}/", f"{module.replace('.', '/')}.")
    return any(file.startswith(starts) for requirement in declared for file in files_of(requirement))


def test_every_library_that_the_source_imports_is_declared():
    own = {*sys.stdlib_module_names, "goppi"}
    imported = {module: path for module, path in imported_modules() if module.partition(".")[0] not in own}
    assert "httpx2" in imported
    assert {module: path.name for module, path in imported.items() if not is_declared(module)} == {}


@pytest.mark.parametrize(("macos", "kernel"), [(12, 21), (13, 22), (14, 23)])
def test_the_locked_re2_has_a_wheel_for_older_macos(macos, kernel):
    machine = {"sys_platform": "darwin", "platform_version": f"Darwin Kernel Version {kernel}.6.0"}
    machine |= {"python_version": "3.12", "python_full_version": "3.12.0"}
    (locked,) = [
        package
        for package in tomllib.loads((ROOT / "uv.lock").read_text(encoding="utf-8"))["package"]
        if canonicalize_name(package["name"]) == "google-re2"
        and any(Marker(each).evaluate(machine) for each in package.get("resolution-markers", ["os_name != ''"]))
    ]
    oldest = re.findall(r"cp312-macosx_(\d+)_0_arm64", str(locked["wheels"]))
    assert min(map(int, oldest)) <= macos
