import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("options", "outcome"), [([], "1 skipped"), (["-p", "support.forbid_skips"], "1 failed")])
def test_a_missing_program_skips_a_test_but_fails_it_under_test_all(tmp_path, options, outcome):
    (tmp_path / "test_it.py").write_text("from support.real_systems import program\ndef test_it(): program('codex')")
    environ = os.environ | {"GOPPI_TOOLS": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    command = [sys.executable, "-m", "pytest", "-o", f"pythonpath={Path(__file__).parents[1]}", *options]
    assert outcome in subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True).stdout
