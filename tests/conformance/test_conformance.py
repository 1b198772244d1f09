"""One policy against every runtime. The table in docs/runtimes.md has to say what happens here.

`GOPPI_WRITE_TABLE=1 pytest tests/conformance` writes the results into it.
"""

import importlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conformance.scenarios import SCENARIOS

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "runtimes.md"
WRITES_TABLE = bool(os.environ.get("GOPPI_WRITE_TABLE"))
TABLE = re.compile(r"(?<=<!-- conformance -->\n)(?:\|.*\n)*")
DRIVERS = [
    driver
    for path in sorted((HERE / "drivers").glob("*.py"))
    for driver in importlib.import_module(f"conformance.drivers.{path.stem}").DRIVERS
]


def read_table():
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in TABLE.search(PAGE.read_text())[0].splitlines()]
    return {(row[0], name): cell for row in rows[2:] for name, cell in zip(rows[0][1:], row[1:], strict=True)}


def write_table(cells):
    names = [driver.name for driver in DRIVERS]
    rows = [["Scenario", *names], ["---"] * (len(names) + 1)]
    rows += [[each.__doc__, *(cells.get((each.__doc__, name), "not run") for name in names)] for each in SCENARIOS]
    PAGE.write_text(TABLE.sub(lambda _: "".join(f"| {' | '.join(row)} |\n" for row in rows), PAGE.read_text()))


def case(driver, scenario):
    """A scenario that the runtime lacks is skipped and starts no program, and `make test-all` fails a real skip."""
    is_real = driver.is_real and scenario.__name__ not in driver.lacks
    return pytest.param(driver, scenario, id=f"{driver.name}-{scenario.__name__}", marks=[pytest.mark.real] * is_real)


@pytest.mark.parametrize(("driver", "scenario"), [case(driver, each) for driver in DRIVERS for each in SCENARIOS])
def test_the_policy_holds_as_the_docs_say(driver, scenario, tmp_path):
    result = driver.lacks.get(scenario.__name__, "enforced")
    if result == "enforced":
        project = tmp_path.resolve() / "project"
        shutil.copytree(HERE / "policy", project / "agent-harness")
        subprocess.run(["git", "init", "-q", project], check=True)
        with driver(project) as running:
            scenario(running)
    if WRITES_TABLE:
        write_table(read_table() | {(scenario.__doc__, driver.name): result})
    assert read_table().get((scenario.__doc__, driver.name)) == result
    if result != "enforced":
        pytest.skip(result)
