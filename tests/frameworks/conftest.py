import pytest
from support.databases import new_database
from support.real_systems import postgres_server, temporal_server


@pytest.fixture(scope="session")
def cluster():
    with postgres_server() as url:
        yield url


@pytest.fixture
def database(cluster):
    with new_database(cluster) as url:
        yield url


@pytest.fixture(scope="session")
def temporal():
    with temporal_server() as address:
        yield address
