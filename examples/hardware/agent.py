"""A scripted stand-in for a model, so that the example runs offline. FAULT makes it go wrong in a chosen way."""

import json
import os
import re
from pathlib import Path

import goppi


@goppi.tool(tier="read")
def read_file(path: str) -> str:
    """Reads a text file."""
    return Path(path).read_text(encoding="utf-8")


@goppi.tool(tier="reversible")
def write_file(path: str, content: str) -> str:
    """Writes a text file."""
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(content, encoding="utf-8")
    return "Written."


@goppi.tool(tier="read")
def find_timing_library(corner: str) -> str:
    """Looks for a cell library, which this project does not have."""
    raise RuntimeError(f"no library for corner {corner}")


def extract(task) -> str:
    fault, run = os.environ.get("FAULT"), task.run

    def read(name: str):
        return run.call(read_file, path=str(task.workdir / name))

    spec = read("spec.md").value
    rtl = read("src/counter.v" if fault == "guessed_path" else "rtl/counter.v")
    if rtl.decision.code == "path_not_found":
        rtl = read(re.search(r"Nearest real paths: ([\w/]+\.v)", rtl.message)[1])

    if fault == "stuck_loop":
        for number in range(100):
            if run.call(find_timing_library, corner=f"corner_{number}").status == "blocked":
                return "I was stopped."
    if fault == "lost_context":
        os._exit(9)  # The session dies, and all that it knew is gone.

    parameters = {
        "version": 2,
        "module": re.search(r"module (\w+)", rtl.value)[1],
        "bit_width" if fault == "schema_drift" else "width": int(re.search(r"Width: (\d+)", spec)[1]),
        "cycles": 0 if fault == "silent_pass" else int(re.search(r"Verify over: (\d+)", spec)[1]),
    }
    run.call(write_file, path=str(task.workdir / "out/spec.json"), content=json.dumps(parameters, indent=2))
    return "Done."
