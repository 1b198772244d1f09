"""A package's `__init__.py` says which of its modules the others may import."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import goppi

SOURCE = Path(goppi.__file__).parent
STARTED_BY_PATH = {"api": {"hook_client"}}


def offered(package):
    said = ast.get_docstring(ast.parse((SOURCE / package / "__init__.py").read_text(encoding="utf-8")))
    return set(re.findall(r"\w+", said.partition("Offers:")[2]))


def imported_from_outside():
    modules = defaultdict(set)
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("goppi."):
                _, package, *inner = node.module.split(".")
                if package != path.relative_to(SOURCE).parts[0]:
                    modules[package].update(inner[:1] or [alias.name for alias in node.names])
    return modules


def test_each_package_offers_exactly_what_others_import():
    used = imported_from_outside()
    packages = [path.parent.name for path in SOURCE.glob("*/__init__.py")]
    assert {name: offered(name) for name in packages} == {
        name: used[name] | STARTED_BY_PATH.get(name, set()) for name in packages
    }
