import pytest

from goppi.models.pace import pace_of


@pytest.fixture(autouse=True)
def unknown_servers():
    """A later test's server may get the port of one that was rate-limited."""
    yield
    pace_of.cache_clear()
