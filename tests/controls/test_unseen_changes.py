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
        f"make fmt && python gen.py && npx prettier --write . && {SHIP}",
        f"gen && echo done >> NEWS && {SHIP}",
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
