"""Every test gets a scratch home, so that none reads or changes the real user's settings or trust."""

import os

import pytest
from support import real_systems
from support.projects import Project

# With no credentials, the clouds' SDKs would ask the machine's metadata address for some.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    for name in list(os.environ):
        is_ours = name.startswith("GOPPI_") and name not in ("GOPPI_TOOLS", "GOPPI_WRITE_TABLE")
        if is_ours or name.startswith(("XDG_", "ANTHROPIC_", "OPENAI_", "OLLAMA_", "CLAUDE", "CODEX_")):
            monkeypatch.delenv(name)
    return home


@pytest.fixture
def project(tmp_path):
    """A scratch project with an empty workspace."""
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def cluster():
    with real_systems.postgres_server() as url:
        yield url


@pytest.fixture
def database(cluster):
    from support.databases import new_database

    with new_database(cluster) as url:
        yield url


@pytest.fixture(scope="session")
def temporal():
    with real_systems.temporal_server() as address:
        yield address
