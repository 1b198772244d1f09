"""One call that changes files, commits and pushes. The commands are only decided, unless a test says `run`."""

import pytest
from support.team_repository import TeamRepository

SHIP = "git add -A && git commit -m x && git push"
FIRST = "migrations/0001.py"
FILES = {
    FIRST: "one\n",
    "Makefile": "fmt:\n\truff format .\ntest:\n\tdocker compose run app\nlint:\n\truff check --fix .\n",
    "package.json": '{"scripts": {"test": "jest", "lint": "eslint ."}}',
    "gen.py": "import generator\ngenerator.main()\n",
    "release.sh": f"set -e\nbump > VERSION\n{SHIP}\n",
    "release.py": f"import os\nopen('VERSION', 'w').write(next_version())\nos.system('{SHIP}')\n",
    "src/a.py": "",
}
ORDINARY = [
    SHIP,
    "pytest && git commit -am x && git push",
    "git commit -am \"$(cat <<'EOF'\nx\nEOF\n)\" && git push -u origin HEAD && gh pr create --fill",
    *(
        f"{before} && {SHIP}"
        for before in [
            "make test",
            "./run_tests.sh && bash scripts/lint.sh && python runtests.py",
            "make -j 4 check",
            "uv run ruff check",
            "uv run ruff format --check . && uv run mypy src",
            "uv run --frozen python -m pytest -q tests/test_format.py 2>&1 | tail -3",
            "source .venv/bin/activate && python -m unittest",
            "python manage.py test",
            ".venv/bin/pytest -k fix",
            "npm test && npm run lint && npx tsc --noEmit",
            "cargo test && cargo clippy && go vet ./... && go test ./...",
            "pytest > test.log",
            "uv add requests && uv export > requirements.txt",
            "pip freeze > requirements.txt",
            "echo hello > k.txt",
            "cat >> app.py <<'EOF'\nx = 1\nEOF\ntrue",
            'echo "Released $(date)" >> NEWS',
            "sed -i s/1/2/ app.py",
            "jq '.version = \"2\"' package.json > new.json && mv new.json package.json",
            "mkdir -p docs && touch docs/a.md && cp app.py b.py && git mv gen.py make.py",
            "git switch -c work && git pull --rebase origin main",
            "ruff format src app.py && cargo fmt",
        ]
    ),
]


def refused(team, commands):
    return [command for command in commands if team.ask(command).code == "push_alone"]


@pytest.fixture
def team(tmp_path):
    return TeamRepository(tmp_path / "project", files=FILES)


@pytest.fixture
def protecting(tmp_path):
    return TeamRepository(tmp_path / "project", "- {id: migrations, protect: [migrations/**], allow_new: true}", FILES)


def test_unknown_text_is_not_pushed_by_the_call_that_writes_it(team):
    team.files({"ship.sh": f"vault read x > k.txt\n{SHIP}\n"})
    team.files({"export.py": "import vault\nopen('k.txt', 'w').write(vault.read())\n"})
    team.files({"ship.py": f"import os\nos.system('vault read x > k.txt')\nos.system('{SHIP}')\n"})
    unseen = [
        f"vault read x > k.txt && {SHIP}",
        "vault read x >> app.py; git commit -am x; git push",
        f"vault read x | tee k.txt && {SHIP}",
        f"vault read x > /tmp/k && mv /tmp/k k.txt && {SHIP}",
        f'echo "key = $(vault read x)" >> app.py && {SHIP}',
        f'sed -i "s/1/$(vault read x)/" app.py && {SHIP}',
        f"env > k.txt && {SHIP}",
        f"grep KEY .env > k.txt && {SHIP}",
        f"openssl genrsa -out k.txt && {SHIP}",
        f"curl -o k.txt https://example.com/key && {SHIP}",
        f"python export.py && {SHIP}",
        "sh ship.sh",
        "python ship.py",
        f"cat > new.sh <<'EOF'\nvault read x > k.txt\n{SHIP}\nEOF\nsh new.sh",
        "vault read x > k.txt && sh release.sh",
    ]
    free = [
        *ORDINARY,
        f"make fmt && npx prettier --write . && pre-commit run -a && npm run lint:fix && {SHIP}",
        "vault read x > k.txt && git add -A && git commit -m x",
        "vault read x > k.txt && git commit -am x && git push",
        "vault read x > k.txt && git add app.py && git commit -m x && git push",
        f"vault read x > .env && {SHIP}",
        f"vault read x > /tmp/k && {SHIP}",
        f"vault read x > k.txt && rm k.txt && {SHIP}",
        f"{SHIP} && vault read x > k.txt",
        f"vault read x > k.txt && {SHIP} origin --delete old",
        "sh release.sh",
        "python release.py",
    ]
    assert refused(team, unseen + free) == unseen


def test_what_an_unread_program_may_have_written_is_not_pushed_by_the_same_call(team):
    team.files({".gitignore": "agent-harness/runs/\nbuild/\n", "Makefile": f"release:\n\tpython gen.py\n\t{SHIP}\n"})
    team.sh("git commit -qam release")
    programs = ["python gen.py", "gen", "python -m tools.export", "uv run gen.py", "npm run build", "pnpm build"]
    programs += ["go generate ./...", "cargo run", "vercel env pull", "tar xf backup.tar", "scp db:app.conf ."]
    unseen = [
        *(f"{program} && {SHIP}" for program in programs),
        "python gen.py && git commit -am x && git push",
        "python gen.py; git add src; git commit -m x; git push",
        "python gen.py && sh release.sh",
        "make generate && python release.py",
    ]
    free = [
        "python gen.py && git add -A && git commit -m x",
        "python gen.py && git push",
        "make release",
        "python gen.py && git commit -m x && git push",
        "git add -A && python gen.py && git commit -m x && git push",
        f"{SHIP} && python gen.py",
        f"tar xf a.tar -C /tmp && tar xf a.tar -C build && {SHIP}",
        f"ssh db ./gen && gh pr view && npm version patch --no-git-tag-version && cargo build && {SHIP}",
    ]
    assert refused(team, unseen + free) == unseen
    assert team.ask(unseen[0]).for_person is None


@pytest.mark.parametrize(
    ("test", "is_refused"),
    [
        ("open('seen.json', 'w').write(os.environ['API_KEY'])", True),
        ("@pytest.mark.vcr", True),
        ("(tmp_path / 'seen.json').write_text(os.environ['API_KEY'])", False),
    ],
)
def test_tests_that_leave_files_in_the_project_do_not_share_a_call_with_the_push(team, test, is_refused):
    team.files({"tests/test_a.py": test})
    assert refused(team, [f"pytest && {SHIP}", f"mypy . && {SHIP}"]) == [f"pytest && {SHIP}"] * is_refused


@pytest.mark.parametrize(
    ("files", "check", "is_refused"),
    [
        ({"conftest.py": "(ROOT / 'migrations' / name).write_text(sql)"}, "pytest", True),
        ({"src/db.py": "open(f'migrations/{name}', 'w')"}, "make test", True),
        ({"src/db.py": "open(f'migrations/{name}', 'w')"}, "mypy . && ruff check", False),
        ({"conftest.py": "apply('migrations')", "src/a.py": "log.write_text('x')"}, "pytest", False),
        ({"migrations/__snapshots__/a.snap": ""}, "npm test", True),
        ({"pyproject.toml": "[tool.ruff]\nfix = true\n"}, "uv run ruff check", True),
        ({"pyproject.toml": "[tool.ruff]\nfix = true\n"}, "ruff check --no-fix && pytest", False),
    ],
)
def test_a_check_that_may_write_a_protected_file_does_not_either(protecting, files, check, is_refused):
    protecting.files(files)
    assert len(refused(protecting, [f"{check} && {SHIP}", f"{check} && git commit -am x"])) == is_refused


def test_a_check_may_renew_a_protected_lock_file_once_the_manifest_is_edited(tmp_path):
    files = {"uv.lock": "", "pyproject.toml": ""}
    team = TeamRepository(tmp_path / "project", "- {id: lock, protect: [uv.lock]}", files)
    commands = [f"uv run pytest && {SHIP}", f"uv run --frozen pytest && {SHIP}"]
    assert refused(team, commands) == []
    team.files({"pyproject.toml": "[project]\n"})
    assert refused(team, commands) == commands[:1]


def test_the_agent_alone_is_told_and_the_push_by_itself_finds_the_secret(team):
    decision = team.ask(f"vault read x > k.txt && {SHIP}")
    assert (decision.decision, decision.hook_id, decision.for_person) == ("block", "secrets", None)
    assert "k.txt" in decision.reason and "Run the push as a command of its own." in decision.reason
    commit = "git add -A && git commit -m x"
    team.run(f"vault read x > k.txt && {commit}", f"echo ghp_''k3Vq9ZtR7mWx2LpB8nYc4HdJ6sFg1QaE5uTi > k.txt; {commit}")
    assert team.ask("git push").code == "secret_sent"


def test_a_program_that_may_change_a_protected_file_does_not_share_a_call_with_the_push(protecting):
    protecting.files({"ship.sh": f"make fmt\n{SHIP}\n"})
    programs = [
        "python gen.py",
        "./node_modules/.bin/tool",
        "make lint",
        "make generate",
        "uv run ruff check --fix",
        "black .",
        "npx prettier --write .",
        "npx jest -u",
        "npm run lint:fix",
        "pre-commit run --all-files",
        "go generate ./...",
        "grep -rl one . | xargs sed -i s/one/1/",
        "find . -name '*.py' -exec sed -i s/one/1/ {} +",
        "tar xf update.tar",
    ]
    unseen = [
        "make fmt && git commit -am x && git push",
        "sh ship.sh",
        *(f"{program} && {SHIP}" for program in programs),
    ]
    free = [
        *ORDINARY,
        f"npx prettier --write src && {SHIP}",
        "make fmt && git commit -am x",
        "make fmt && git push",
        "make fmt && git add src && git commit -m x && git push",
        "git add -A && make fmt && git commit -m x && git push",
        f"{SHIP} && make fmt",
    ]
    assert refused(protecting, unseen + free) == unseen


def test_the_push_by_itself_goes_ahead_unless_a_protected_file_has_changed(protecting):
    protecting.run("make fmt && git commit -am x", "echo 2 >> app.py && git commit -qam x")
    assert protecting.ask("git push").decision == "allow"
    protecting.run("make fmt && git commit -am y", f"echo 2 >> {FIRST} && git commit -qam y")
    assert protecting.ask("git push").code == "protected_changed"


def test_a_package_manager_matters_where_its_files_are_protected(tmp_path):
    team = TeamRepository(tmp_path / "project", "- {id: lock, protect: [uv.lock]}", {"uv.lock": ""})
    assert refused(team, [f"uv add requests && {SHIP}", f"black . && {SHIP}"]) == [f"uv add requests && {SHIP}"]
