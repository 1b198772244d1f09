"""Times rule matching beside agent-governance-toolkit-core, and a whole shell decision early and late in one run.

The shell commands are only classified. None is run.
"""

import json
import os
import random
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import goppi
from goppi.core.events import read_event
from goppi.core.records import Facts
from goppi.engine.tally import cast, winner

RULES = 100
CALLS = 5_000
EVENTS = 10_000

TEMPLATES = [
    "ls -la src/pkg{n}",
    "git status --short && git diff --stat HEAD~{n}",
    "grep -rn 'def handler_{n}' src | head -20",
    "python -m pytest -q tests/test_{n}.py 2>&1 | tail -30",
    "sed -n '{n},+40p' src/app.py",
    "git add -A && git commit -m 'Fix case {n}'",
    "npm run build -- --seed {n}",
    "find . -name '*_{n}.py' -not -path './.venv/*' | xargs wc -l",
    "mkdir -p build/{n} && cp src/app.py build/{n}/",
    "cd src && cat app.py | awk '{{print ${n}}}' | sort | uniq -c",
    "curl -s https://example.com/api/items/{n} | jq .name",
    "rm -rf /tmp/scratch-{n}",
]


def harness_with(folder, hooks):
    (folder / "agent-harness/hooks").mkdir(parents=True)
    (folder / "agent-harness/hooks/rules.yaml").write_text(json.dumps(hooks))
    return goppi.Harness.load(folder / "agent-harness")


def median_microseconds(function, inputs):
    times = []
    for given in inputs:
        started = time.perf_counter()
        function(given)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e6


def compare_matching(folder, name, field, operator, values, samples):
    with warnings.catch_warnings(action="ignore"):
        from agent_os.policies.evaluator import PolicyEvaluator
        from agent_os.policies.schema import PolicyDocument

    def condition(value):
        test = value if operator == "eq" else {"matches": value}
        return {"tool_name": value} if field == "tool_name" else {"arguments": {field: test}}

    hooks = [
        {"id": f"r{n}", "event": "pre_tool_use", "when": condition(each), "decision": "block"}
        for n, each in enumerate(values)
    ]
    rules = [
        {"name": f"r{n}", "condition": {"field": field, "operator": operator, "value": each}, "action": "deny"}
        for n, each in enumerate(values)
    ]
    peer = PolicyEvaluator([PolicyDocument(rules=rules, defaults={"action": "allow"})])
    engine = harness_with(folder / name, hooks).engine
    state, facts, now, caller = engine.state("r"), Facts(), engine.clock(), goppi.Run(engine, "r").caller

    def ours(event):
        votes = cast(engine.index.matching(event, facts, state), event, facts, state, now, caller)
        return winner(votes).decision == "allow"

    contexts = [{"tool_name": "query", field: sample} for sample in samples]
    events = [
        read_event({"event": "pre_tool_use", "run_id": "r", "tool_name": each["tool_name"], "arguments": each})
        for each in contexts
    ]
    assert [ours(event) for event in events] == [peer.evaluate(each).allowed for each in contexts]
    own, theirs = median_microseconds(ours, events), median_microseconds(peer.evaluate, contexts)
    print(f"{name:<34}{own:>9.1f}{theirs:>9.1f}{theirs / own:>8.1f}x")


def time_shell_decisions(folder):
    harness = harness_with(folder / "shell", [])
    (folder / "shell/src").mkdir()
    (folder / "shell/src/app.py").write_text("")
    commands = [TEMPLATES[number % len(TEMPLATES)].format(n=number) for number in range(EVENTS + 600)]

    def decide(command, run_id="r"):
        event = {"event": "pre_tool_use", "run_id": run_id, "tool_name": "shell", "arguments": {"command": command}}
        assert harness.decide(event).code != "internal_error"

    for command in commands[:600]:
        decide(command, "warm-up")
    for name, part in (
        ("events 1 to 600", commands[600:1200]),
        ("events 601 to 9,400", commands[1200:-600]),
        ("events 9,401 to 10,000", commands[-600:]),
    ):
        print(f"whole shell decision, {name:<24}{median_microseconds(decide, part):>7.0f} µs")


def main():
    chance = random.Random(1)
    numbers = [chance.randrange(RULES * 10) for _ in range(CALLS)]  # One call in ten matches a rule.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        os.environ.update(HOME=str(folder / "home"), XDG_CONFIG_HOME="", XDG_STATE_HOME="")
        print(f"{f'{RULES} rules, median µs':<34}{'goppi':>9}{'peer':>9}{'ratio':>9}")
        names, samples = [f"name_{n}" for n in range(RULES)], [f"name_{n}" for n in numbers]
        compare_matching(folder, "equality on the tool's name", "tool_name", "eq", names, samples)
        compare_matching(folder, "equality on an argument", "table", "eq", names, samples)
        patterns = [rf"(?i)drop\s+table\s+t_{n}\b" for n in range(RULES)]
        queries = [f"select {position} from a; DROP TABLE t_{n};" for position, n in enumerate(numbers)]
        compare_matching(folder, "patterns on an argument", "sql", "matches", patterns, queries)
        time_shell_decisions(folder)


if __name__ == "__main__":
    main()
