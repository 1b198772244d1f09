import pytest
from support.recording import Recorder


@pytest.fixture
def record(project):
    return Recorder(project)
