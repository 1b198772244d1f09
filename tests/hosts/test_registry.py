"""A host is one folder and one line in the registry."""

import re
from pathlib import Path

import pytest

import goppi
from goppi.hosts.registry import HOSTS

PACKAGE = Path(goppi.__file__).parent
# Claude and Gemini are also families of models, which goppi prices and calls whichever host is in use.
_MODELS = r'claude-(sonnet|opus|haiku)|"(claude|gemini)"(?=\)|:| not in| in)|\bClaude (refuses|binds)'
_IN_MODEL_CLIENTS = r"(?i)claude(?![-_ ]code)|gemini(?![-_ ]cli)"
_NAMES = re.compile("|".join(re.escape(host.program) for host in HOSTS.values()), re.IGNORECASE)


def lines_that_name_a_host(path):
    lines = path.read_text(encoding="utf-8").splitlines()
    models = _IN_MODEL_CLIENTS if path.parent == PACKAGE / "models" else _MODELS
    return [f"{path.relative_to(PACKAGE)}: {line}" for line in lines if _NAMES.search(re.sub(models, "", line))]


def test_no_code_outside_the_hosts_package_names_a_host():
    outside = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(PACKAGE / "hosts")]
    assert len(outside) > 300
    assert [line for path in outside for line in lines_that_name_a_host(path)] == []


def test_what_the_hosts_share_leans_on_none_of_them():
    shared = "".join(path.read_text(encoding="utf-8") for path in (PACKAGE / "hosts").glob("*.py"))
    assert [name for name in HOSTS if f"hosts.{name.replace('-', '_')}" in shared or f'== "{name}"' in shared] == []


@pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)
def test_a_hosts_folder_has_every_part(host):
    parts = (host.session, host.setup, host.runtime, host.transcript_reader, host.auditor)
    assert {part.__module__.split(".")[2] for part in parts} == {host.name.replace("-", "_")}
    assert not any(getattr(part, "__abstractmethods__", ()) for part in parts)
    assert all(callable(getattr(host.session, method)) for method in host.session.handlers.values())
    assert set(host.session.codec.gates) <= set(host.session.handlers)
