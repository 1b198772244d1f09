"""Has a released goppi write one of everything that it stores, and packs that for test_released.py.

    PYTHONPATH=tests python tests/released/write_sample.py VERSION PATH/TO/RELEASED/bin/goppi

A sample is written once, when its version is released, and never again.
"""

import csv
import json
import subprocess
import sys
import tarfile
from pathlib import Path

from support import real_systems
from support.databases import new_database
from support.released import HOOK_SETTINGS, PLACE, PROJECT, Sample, empty_place

FILES = {
    "agent-harness/harness.yaml": "model: simulated:model.py:reply\n",
    "agent-harness/model.py": """\
from goppi.core.messages import ToolCall


def reply(request, chance):
    asked = next(each.content for each in request.messages if each.role == "user")
    results = [each for each in request.messages if each.role == "tool"]
    if "refund" not in asked:
        return "Your order has shipped." if "where" in asked else "No idea."
    if len(results) < 2:
        return ToolCall("refund" if results else "note", {"order": "A1"})
    return f"Refund: {results[-1].content}"
""",
    "agent-harness/tools.py": """\
import goppi


def _log(line):
    with open("/tmp/goppi-released/effects.log", "a") as log:
        print(line, file=log)


@goppi.tool(tier="reversible")
def note(order: str) -> str:
    _log(f"note {order}")
    return "noted"


@goppi.tool(tier="irreversible")
def refund(order: str) -> str:
    _log(f"refund {order}")
    return "refunded"
""",
    "agent-harness/hooks/team.yaml": """\
- id: refunds
  event: pre_tool_use
  when: {tool_name: refund}
  decision: require_approval
  resume: {expires_at: "2200-01-01T00:00:00Z"}
- id: publishing
  event: pre_tool_use
  when: {command: npm publish}
  decision: require_approval
  resume: {expires_at: "2200-01-01T00:00:00Z"}
- id: no_deploys
  event: pre_tool_use
  when: {command: make deploy}
  decision: block
""",
    "agent-harness/evaluators/has_price.yaml": """\
id: has_price
type: command
run: grep -q price shop.py
covers: [shop.py]
""",
    "agent-harness/evaluators/helpful.yaml": "id: helpful\ntype: rule\nrules: [{not_contains: No idea}]\n",
    "agent-harness/fixtures/shop.yaml": """\
tools:
  note: {returns: noted}
  refund: {returns: refunded}
cases:
  - {id: shipped, input: where is my order, expected: {evaluators: [helpful]}}
  - {id: unknown, input: what is the weather, expected: {evaluators: [helpful]}}
  - {id: refund, input: refund my order, expected: {contains: refunded}}
""",
    "agent.py": """\
import goppi
from wording import PREFIX


@goppi.tool(tier="irreversible")
def refund(order: str) -> str:
    raise AssertionError("A trial must get the stub.")


def answer(task):
    return PREFIX + task.run.call(refund, order="A1").text
""",
    "wording.py": 'PREFIX = "Refund: "\n',
    "labels.csv": "response,label\n"
    + "".join(f"Order {n} has shipped.,pass\nNo idea about {n}.,fail\n" for n in range(10)),
    "shop.py": "price = 3\n",
}


def use(sample):
    """Returns what the release itself said, which later versions are held to."""
    sample.run("git", "init", "--quiet")
    for host in HOOK_SETTINGS:
        sample.goppi("install", host)
        sample.hook(host, "ls", "first")
    sample.hook("codex", "npm publish", "held")
    sample.goppi("verify", "has_price")
    suite = sample.json("run", "--repeat", "2", exit_code=1)
    sample.goppi("calibrate", "helpful", "--sample", "4", "--export", "sheet.csv")
    _fill_in(PROJECT / "sheet.csv")
    labelled = sample.json("calibrate", "helpful", "--labels", "sheet.csv")
    sample.goppi("calibrate", "helpful", "--labels", "labels.csv")
    own_agent = sample.json(
        "run", "--runtime", "python:agent.py:answer", "--case", "refund", "--repeat", "1", exit_code=3
    )
    sample.goppi("run", "--prompt", "refund my order", exit_code=3)
    suites = [sample.json("report", each["suite_id"]) for each in (suite, own_agent)]
    return {"labelled": labelled, "suites": suites, **sample.json("approvals", "list")}


def _fill_in(sheet):
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    with open(sheet, "w", newline="") as filled:
        writer = csv.DictWriter(filled, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"label": "pass" if "shipped" in row["response"] else "fail"} for row in rows)


def write(archive, program, database=None):
    with empty_place():
        sample = Sample(program)
        for name, text in FILES.items():
            (PROJECT / name).parent.mkdir(parents=True, exist_ok=True)
            (PROJECT / name).write_text(text)
        if database:
            sample.environ["GOPPI_STORE"] = database
            with open(PROJECT / "agent-harness/harness.yaml", "a") as settings:
                settings.write("store: ${GOPPI_STORE}\n")
        (PLACE / "said.json").write_text(json.dumps(use(sample), indent=1))
        if database:
            dump = [
                real_systems.program("psql").with_name("pg_dump"),
                "--no-owner",
                "--file",
                PLACE / "database.sql",
                database,
            ]
            subprocess.run(dump, check=True)
        _hide_installation(program)
        with tarfile.open(archive, "w:xz") as packed:
            packed.add(PLACE, ".", filter=_anonymous)


def _hide_installation(program):
    """An upgrade replaces goppi where it is installed, so the test puts today's place there."""
    python = str(Path(program).with_name("python"))
    ask = "import goppi, pathlib; print(pathlib.Path(goppi.__file__).parent)"
    package = subprocess.run([python, "-c", ask], check=True, capture_output=True, text=True).stdout.strip()
    for path in PROJECT.rglob("python.sh"):
        path.write_text(path.read_text().replace(python, "<python>").replace(package, "<goppi>"))


def _anonymous(member):
    if member.name.startswith("./project/.git/") or "__pycache__" in member.name:
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    version, program = sys.argv[1:]
    write(Path(__file__).with_name(f"{version}-local.tar.xz"), program)
    with real_systems.postgres_server() as cluster, new_database(cluster) as database:
        write(Path(__file__).with_name(f"{version}-postgres.tar.xz"), program, database)
