"""What `goppi init` writes for a repository."""

import json
import subprocess
import unicodedata
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from support.projects import Project, shell

from goppi.api.checking import check
from goppi.audit.auditing import run_audit
from goppi.cli.schema import schema_of
from goppi.drafting.drafts import draft_policy
from goppi.workspace.places import locate
from goppi.workspace.scaffold import DRAFTED_HOOKS, scaffold

LINES = Path(__file__).with_name("rules.txt").read_text("utf-8").splitlines()
RULES = [line.replace("⏎", "\n").rpartition(" =>")[::2] for line in LINES if not line.startswith("# ")]
SHOP = {
    "pyproject.toml": '[dependency-groups]\ndev = ["pytest"]\n',
    **dict.fromkeys(("uv.lock", "tests/test_a.py", "shop/api_pb2.py", "legacy/a.py"), ""),
    **dict.fromkeys(("shop/migrations/__init__.py", "shop/migrations/0001_initial.py"), ""),
}
PYTEST = "-m pytest -q --junitxml={report}"


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else content
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def names_in(when):
    if isinstance(when, dict | list):
        return [name for each in (when.values() if isinstance(when, dict) else when) for name in names_in(each)]
    return [when] if isinstance(when, str) else []


def stated(root):
    """What the hooks from rules refuse, as rules.txt writes it."""
    drafts, files = draft_policy(root)
    ids, shown = {rule.hook for rule in drafts.rules}, []
    for hook in yaml.safe_load(files[DRAFTED_HOOKS]):
        if hook["id"] in ids and hook["id"] != "tests_pass":
            names = hook.get("protect") or names_in(hook["when"])
            asks = hook.get("decision") == "require_approval"
            shown.append("observe " * ("mode" in hook) + "ask " * asks + ", ".join(names))
    return "; ".join(shown) or ("built in" if ids & {"secrets", "tests_pass"} else "")


def test_each_rule_gives_the_right_hook_or_none(tmp_path):
    found = {text: stated(lay_out(tmp_path, SHOP | {"CLAUDE.md": text})) for text, _ in RULES}
    assert {text: found[text] for text, expected in RULES if found[text] != expected.strip()} == {}


@pytest.mark.parametrize(
    ("rule", "refused", "free"),
    [
        (
            "Never create git tags.",
            ["git tag v1", "git tag -l && git tag -a v1 -m x", "git tag -d v1", "sh tag.sh", "sudo git tag v1"],
            [
                "git tag",
                "git tag -l 'v*' | tail -1",
                "git tag > tags.txt && make",
                "git tag --contains a",
                "sh tags.sh",
            ],
        ),
        ("Never run `git branch`.", ["git branch new", "git branch -m a b"], ["git branch", "git branch -avv"]),
        ("Do not use git stash or git clean.", ["git stash", "git clean -fd"], ["git stash list", "git clean -n"]),
        ("Never run `git remote`.", ["git remote add a b"], ["git remote -v", "git remote get-url origin"]),
        ("Never run `git config`.", ["git config user.name a"], ["git config --get user.name", "git config -l"]),
        ("Never run `npm version`.", ["npm version patch"], ["npm version", "npm --version"]),
        ("Never run `npx prisma migrate`.", ["npx prisma migrate dev"], ["npx prisma migrate status"]),
        ("Never run `git log` or `git worktree`.", ["git log", "git worktree add a"], ["git worktree list"]),
        ("Never run `gh auth`.", ["gh auth token", "gh auth login"], ["gh pr list"]),
        ("Don't use `npm install <package>`.", ["npm install left-pad"], ["npm install"]),
    ],
)
def test_a_rule_on_a_subcommand_leaves_its_reading_forms_alone(tmp_path, rule, refused, free):
    project = Project(lay_out(tmp_path, {"CLAUDE.md": rule, "tag.sh": "git tag v2\n", "tags.sh": "git tag -l\n"}))
    scaffold(project.workspace, draft_policy(tmp_path)[1])
    harness = project.load()
    decided = {
        each: harness.decide(shell(each, str(n)) | {"cwd": str(tmp_path)}) for n, each in enumerate(refused + free)
    }
    assert [each for each, decision in decided.items() if decision.decision == "block"] == refused
    assert check(locate(tmp_path)).failed_examples == []


def test_check_passes_on_the_drafts_of_all_those_rules(tmp_path):
    text = "\n\n# Next\n\n".join(text for text, _ in RULES)
    drafts, files = draft_policy(lay_out(tmp_path, SHOP | {"AGENTS.md": text}))
    scaffold(tmp_path / "agent-harness", files)
    checked = check(locate(tmp_path))
    assert (checked.problems, checked.failed_examples) == ([], [])
    assert checked.counts["examples"] > len(drafts.hooks) > 20


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"test_a.py": ""}, [f"python3 {PYTEST}"]),
        ({"tests/test_a.py": "", "setup.py": "", ".venv/bin/python": ""}, [f".venv/bin/python {PYTEST}"]),
        (SHOP, [f"uv run --frozen python {PYTEST}"]),
        (
            SHOP | {"pyproject.toml": '[project.optional-dependencies]\ntest = ["pytest"]'},
            [f"uv run --frozen --extra test python {PYTEST}"],
        ),
        ({"pyproject.toml": "[", "poetry.lock": "", "tests/test_a.py": ""}, [f"poetry run python {PYTEST}"]),
        ({"manage.py": "", "shop/tests.py": ""}, ["python3 manage.py test"]),
        ({"setup.py": "", "tests/test_a.py": "import unittest"}, ["python3 -m unittest discover -s tests"]),
        ({"package.json": {"scripts": {"test": "jest"}}, "yarn.lock": ""}, ["yarn test"]),
        ({"package.json": {"scripts": {"test": "vitest"}, "packageManager": "pnpm@9"}}, ["CI=true pnpm test"]),
        (
            {"package.json": {"scripts": {"test": "jest --watch"}, "devDependencies": {"jest": "29"}}},
            ["npx --no-install jest"],
        ),
        ({"package.json": {"scripts": {"test": 'echo "Error: no test specified" && exit 1'}}}, []),
        ({"package.json": "[1"}, []),
        ({"go.mod": "", "a_test.go": "", "tools/test_a.py": ""}, ["go test ./..."]),
        ({"Cargo.toml": "[workspace]"}, ["cargo test --workspace --no-fail-fast"]),
        ({"Makefile": "test: all\n\t./run"}, ["make test"]),
        (
            {"api/setup.py": "", "api/test_a.py": "", "web/package.json": {"scripts": {"test": "jest"}}},
            [f"python3 {PYTEST}", "npm test"],
        ),
        ({}, []),
    ],
)
def test_the_test_command_fits_the_project(tmp_path, files, commands):
    drafts, written = draft_policy(lay_out(tmp_path, files))
    assert list(drafts.checks.values()) == commands
    scaffold(tmp_path / "agent-harness", written)
    checked = check(locate(tmp_path))
    assert (checked.problems, checked.failed_examples) == ([], [])


def test_only_real_migrations_are_protected_and_not_their_index(tmp_path):
    names = [
        "db/migrations/executor.py",
        "tests/app/migrations/0001_a.py",
        "drizzle/0000_a.sql",
        "drizzle/meta/_journal.json",
    ]
    names += ["migrations/env.py", "migrations/versions/3f2a9c1b7d4e_a.py"]
    [hook] = yaml.safe_load(draft_policy(lay_out(tmp_path, dict.fromkeys(names, "")))[1][DRAFTED_HOOKS])
    assert (hook["protect"], hook["mode"]) == (["drizzle/**", "!drizzle/meta/**", "migrations/versions/**"], "observe")


def test_instructions_are_read_however_they_were_saved_and_through_imports(tmp_path):
    rule = unicodedata.normalize("NFD", "- main에 직접 푸시 금지\r\n")
    lay_out(tmp_path, SHOP | {"CLAUDE.md": "See @docs/rules.md", "docs/rules.md": b"\xef\xbb\xbf" + rule.encode()})
    assert stated(tmp_path) == "main"
    lay_out(tmp_path, {"AGENTS.md": "pip 사용 금지".encode("cp949")})
    assert [Path(each.file).name for each in draft_policy(tmp_path)[0].unreadable] == ["AGENTS.md"]


def test_the_five_rules_hold_after_init_and_the_rest_is_listed(tmp_path):
    rules = ["Never edit migrations.", "Run the tests before you finish.", "Never push to main.", "Use uv, not pip."]
    rules += ["Never commit secrets.", "Always write docstrings."]
    project = Project(lay_out(tmp_path, SHOP | {"CLAUDE.md": "".join(f"- {rule}\n" for rule in rules)}))
    subprocess.run(["git", "init", "-q", "-b", "main"], cwd=tmp_path, check=True)
    said = project.goppi("init").stdout
    assert "drafted for 1 rule" in said and "CLAUDE.md:6: Always write docstrings." in said
    assert "delete its `mode: observe`" in said
    written = sorted(str(path.relative_to(project.workspace)) for path in project.workspace.rglob("*.*"))
    assert written == ["evaluators/team.yaml", "hooks/team.yaml", "runs/.gitignore"]
    refused = [
        "pip install x",
        "python3 -m pip install x",
        "git push origin HEAD:main",
        "rm shop/migrations/0001_initial.py",
    ]
    allowed = [
        "uv pip install x",
        "uv add x",
        "uv run python legacy/a.py",
        "echo x > shop/migrations/0002_b.py",
        "echo x >> shop/api_pb2.py",
    ]
    harness = project.load()
    decisions = {each: harness.decide(shell(each, str(run))) for run, each in enumerate(refused + allowed)}
    assert {each: decisions[each].reason for each in allowed if not decisions[each].proceeds} == {}
    assert [decisions[each].hook_id for each in refused] == ["not_pip", "not_pip", "direct_push", "existing_migrations"]
    assert "goppi init --example" in project.goppi("run", exit_code=2).stderr
    (project.workspace / DRAFTED_HOOKS).write_text("")
    assert project.json("init")["created"] == [] and (project.workspace / DRAFTED_HOOKS).read_text() == ""
    assert project.json("init", "--example")["created"] and project.json("check")["counts"]["cases"]


def test_no_gate_runs_a_suite_that_the_instructions_say_not_to_run(tmp_path):
    files = {"AGENTS.md": "Do not run the full test suite locally.", "web/AGENTS.md": "Never use npm."}
    drafts, _ = draft_policy(lay_out(tmp_path, SHOP | files))
    assert drafts.checks and all(hook.observes for hook in drafts.hooks)
    assert "AGENTS.md:1" in drafts.notes[0] and "web/AGENTS.md" in drafts.notes[1]


def test_the_drafted_gate_runs_the_tests_after_a_change_to_code_and_not_to_prose(tmp_path):
    project = Project(lay_out(tmp_path, {"Makefile": "test:\n\t! grep -r broken src\n", "src/a.c": ""}))
    project.goppi("init")
    harness = project.load()
    for name, decision in (("docs/guide/a.txt", "allow"), ("src/notes.md", "allow"), ("src/deep/b.c", "rewrite")):
        run = {"run_id": name.replace("/", "-")}
        harness.decide({"event": "on_user_prompt", "prompt": "Go.", **run})
        lay_out(tmp_path, {name: "broken"})
        assert harness.decide({"event": "pre_response", "response": "Done.", **run}).decision == decision


@pytest.mark.parametrize("named", ["billing/migrations/**", "shop/migrations/**", "billing/migrations/0001_a.py"])
def test_a_rule_that_names_some_migrations_leaves_the_others_alone(tmp_path, named):
    files = {"billing/migrations/0001_a.py": "", "CLAUDE.md": f"Never edit `{named.removesuffix('**')}`."}
    assert stated(lay_out(tmp_path, SHOP | files)) == named


def test_an_editor_accepts_the_drafts(tmp_path):
    files = draft_policy(lay_out(tmp_path, SHOP | {"CLAUDE.md": "Never push to main."}))[1]
    hooks, schema = yaml.safe_load(files[DRAFTED_HOOKS]), schema_of("hooks")
    jsonschema_rs.validate(schema, hooks)
    for example in ({"tool_name": "shell"}, {"tool_name": "shell", "decision": "blok"}):
        assert not jsonschema_rs.is_valid(schema, hooks[0] | {"examples": [example]})


def test_audit_shows_each_enforced_draft_to_back_its_rule(tmp_path):
    unshown = []
    for number, (text, expected) in enumerate(RULES):
        if expected.strip() and "observe" not in expected:
            root = lay_out(tmp_path / str(number), SHOP | {"CLAUDE.md": text})
            scaffold(root / "agent-harness", draft_policy(root)[1])
            if not any(rule.backed_by for rule in run_audit(root).instructions.rules):
                unshown.append(text)
    assert unshown == []


def test_audit_does_not_call_a_rule_backed_while_its_draft_only_observes(tmp_path):
    project = Project(
        lay_out(tmp_path, {"CLAUDE.md": "- Never push to main.\n- Do not run `git push` without asking."})
    )
    project.goppi("init")
    rules = project.json("audit", str(tmp_path))["instructions"]["rules"]
    assert [rule["backed_by"] for rule in rules] == ["direct_push", None]
