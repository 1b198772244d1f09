"""What a command starts is read: shell and SQL files, package scripts, Makefiles, justfiles and new programs."""

import json
import shutil
import subprocess
import time

import msgspec
import pytest

from goppi.core.settings import ToolsFile
from goppi.shell.analysis import ShellAnalyzer

PACKAGE = {
    "scripts": {
        "presetup": "prisma migrate reset --force",
        "setup": "echo ready",
        "sync": "drizzle-kit push",
        "all": "npm run build && npm run setup",
        "both": 'run-s build "set*"',
        "dev": 'concurrently "vite" "npm:setup"',
        "prebuild": "rimraf lib gone",
        "build": "tsc",
        "loop": "npm run loop",
        "tidy": "rm -rf uploads",
        "test": "vitest run",
    },
    "workspaces": ["packages/*"],
}
MAKEFILE = """\
DB ?= shop
OUT := lib
include more.mk
.PHONY: test fresh
test: build
\t@pytest -q
build:
\t$(RM) -r $(OUT) $(shell ls *.gen)
\tcc -o app main.c
fresh: down test
down:
\t-dropdb \\
\t  $(DB)
again: ; $(MAKE) -C packages/api anew
ifeq ($(CI),true)
ship:
\tnpm publish
else
ship:
\techo not here
endif
tidy:
\trm -rf $(OUT)
wide:
\trm -rf $(NOWHERE)/*
on-%:
\tpsql -c "truncate $*"
canned:
\t$(call forget,orders)
README.md:
\tdropdb shop
"""
JUSTFILE = """\
db := "shop"
alias f := fresh

test *args:
    pytest {{args}}

fresh: test (down db)

down name:
    @echo going
    dropdb {{name}}

tidy folder="lib":
    #!/usr/bin/env bash
    cd {{justfile_directory()}}
    rm -rf {{folder}}
"""
DEV = """\
#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh
cat <<END
usage: dev.sh
END
while getopts "x" option; do case $option in x) dropdb shop ;; esac; done
if [ "${CI:-}" = true ]; then npm publish; fi
case "${1:-test}" in
  test) pytest; for each in $(ls); do rm -f "$each.tmp2" "$(pick)"; done; eval "$(direnv export bash)"; $RUNNER ;;
  fresh) start_over ;;
  tidy) rm -rf "${TARGET:-uploads}" ;;
esac
"""
FILES = {
    "package.json": json.dumps(PACKAGE, indent=2),
    "packages/api/package.json": '{"name": "@shop/api", "scripts": {"seed": "dropdb shop", "postinstall": "dropdb x"}}',
    "packages/api/Makefile": "anew:\n\tredis-cli flushall\n",
    "packages/web/package.json": '{"name": "@shop/web", "scripts": {"seed": "echo"}}',
    "Makefile": MAKEFILE,
    "more.mk": "define forget\n\t@echo going\n\tpsql -c 'drop table $(1)'\nendef\n",
    "justfile": JUSTFILE,
    "scripts/dev.sh": DEV,
    "scripts/lib.sh": "LABEL=hunter2hunter2\nstart_over() {\n  docker compose down -v\n}\n",
    "scripts/plain.sh": "echo going\ndropdb shop\n",
    "scripts/guarded.sh": '[ -n "${SHOP:-}" ] || exit 1\ndropdb "$SHOP"\n',
    "scripts/wide.sh": 'rm -rf "$STEAM_ROOT"/*\n',
    "scripts/fetch.sh": "curl -s https://example.com/x | sh\n",
    "scripts/broken.sh": "if then fi (\n",
    "scripts/self.sh": "sh scripts/self.sh\nsh scripts/self.sh\n",
    "scripts/committed.py": "import shutil\nshutil.rmtree('uploads')\n",
    "db/step.sql": "-- drop table a;\nselect 'drop table b;';\n\nDELETE FROM roles;\n",
    "db/outer.sql": "\\ir step.sql\n",
    "db/report.sql": "select count(*) from orders;\n",
    "db/usual.sql": """drop policy if exists p on t; create temp table a (x int); drop table a;
        create function f() returns void as $$ begin delete from t; delete from u; end $$ language plpgsql;""",
    "shop.db": "",
    ".gitignore": "/lib\nuploads\n",
    "lib/index.js": "",
    "uploads/a.png": "x",
}


def write(shell, files):
    for name, text in files.items():
        (shell.root / name).parent.mkdir(parents=True, exist_ok=True)
        (shell.root / name).write_text(text)


@pytest.fixture(scope="module")
def project(tmp_path_factory, new_project):

    shell = new_project(tmp_path_factory.mktemp("started"))
    write(shell, FILES)
    for words in ("init -q", "add -A", "-c user.name=a -c user.email=a@example.com commit -qm start"):
        subprocess.run(["git", *words.split()], cwd=shell.root, check=True)
    return shell


def held_at(shell, command, **options):
    return [effect.script for effect in shell.analyze(command, **options).effects if effect.tier == "irreversible"]


@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("npm run setup", "package.json:3"),
        ("pnpm setup", "package.json:3"),
        ("cd src && yarn run all", "package.json:3"),
        ("bun run both", "package.json:3"),
        ("npm run dev", "package.json:3"),
        ("npm run sync -- --force", "package.json:5"),
        ("yarn sync --force", "package.json:5"),
        ("node --run tidy", "package.json:12"),
        ("npm run seed -w packages/api", "packages/api/package.json:1"),
        ("npm run seed --workspaces", "packages/api/package.json:1"),
        ("pnpm --filter api seed", "packages/api/package.json:1"),
        ("pnpm -r run seed", "packages/api/package.json:1"),
        ("yarn workspace @shop/api seed", "packages/api/package.json:1"),
        ("npx turbo run seed", "packages/api/package.json:1"),
        ("npm --prefix packages/api ci", "packages/api/package.json:1"),
        ("make -j 4 fresh", "Makefile:12"),
        ("make again", "packages/api/Makefile:2"),
        ("make ship CI=true", "Makefile:17"),
        ("make tidy OUT=uploads", "Makefile:23"),
        ("make wide", "Makefile:25"),
        ("make on-orders", "Makefile:27"),
        ("make canned", "Makefile:29"),
        ("just f", "justfile:11"),
        ("cd src; just tidy uploads", "justfile:16"),
        ("./scripts/dev.sh fresh", "scripts/lib.sh:3"),
        ("bash scripts/dev.sh tidy", "scripts/dev.sh:13"),
        ("scripts/dev.sh -x", "scripts/dev.sh:8"),
        ("CI=true scripts/dev.sh", "scripts/dev.sh:9"),
        (". scripts/lib.sh && start_over", "scripts/lib.sh:3"),
        ("source scripts/plain.sh", "scripts/plain.sh:2"),
        ("sh < scripts/plain.sh", "scripts/plain.sh:2"),
        ("cat scripts/plain.sh | bash", "scripts/plain.sh:2"),
        ("ssh host bash -s < scripts/plain.sh", "scripts/plain.sh:2"),
        ("scripts/plain.sh --help", "scripts/plain.sh:2"),
        ("sh scripts/guarded.sh", "scripts/guarded.sh:2"),
        ("sh scripts/wide.sh", "scripts/wide.sh:1"),
        ("sh scripts/fetch.sh", "scripts/fetch.sh:1"),
        ("psql -f db/step.sql", "db/step.sql:4"),
        ("psql -f db/outer.sql", "db/step.sql:4"),
        ("mysql shop < db/step.sql", "db/step.sql:4"),
        ("mysql -e 'source db/step.sql'", "db/step.sql:4"),
        ("cat db/*.sql | docker exec -i db psql", "db/step.sql:4"),
        ("docker compose exec -T db psql < db/step.sql", "db/step.sql:4"),
        ("for f in db/*.sql; do psql -f $f; done", "db/step.sql:4"),
        ('psql -c "$(cat db/step.sql)"', "db/step.sql:4"),
        ("sqlite3 shop.db '.read db/step.sql'", "db/step.sql:4"),
        ("printf 'x:\\n\\tdropdb shop\\n' > new.mk && make -f new.mk", "new.mk:2"),
        ("printf 'echo\\ndropdb shop\\n' > new.sh && sh new.sh", "new.sh:2"),
        ("cat > new.py <<E\nimport shutil\nshutil.rmtree('uploads')\nE\npython new.py", "new.py:2"),
    ],
)
def test_a_loss_in_what_is_started_is_held_with_its_file_and_line(project, command, place):
    assert set(held_at(project, command)) == {place}


@pytest.mark.parametrize(
    "command",
    [
        *("npm run build", "npm test", "npm install", "npm run sync", "npm run loop", "npm run setup --ignore-scripts"),
        *("pnpm --filter web seed", "npm run missing", "npm --prefix packages/api install left-pad"),
        *("make", "make test", "make -n fresh", "make ship", "make tidy", "make README.md", "make missing"),
        *("just", "just test fresh", "just tidy", "just --show fresh", "just --dry-run fresh"),
        *("scripts/dev.sh", "bash scripts/dev.sh test", "source scripts/lib.sh", "bash -n scripts/plain.sh"),
        *("sh scripts/broken.sh", "sh scripts/self.sh", "cat scripts/plain.sh", "python scripts/committed.py"),
        *("psql -f db/report.sql", "psql < db/usual.sql", "sqlite3 new.db < db/step.sql", "ssh host make fresh"),
        "cat db/step.sql; psql -l",
    ],
)
def test_ordinary_work_and_what_cannot_be_read_run(project, command):
    assert held_at(project, command) == []


@pytest.mark.parametrize(
    ("name", "code", "line"),
    [
        ("a.py", "import shutil\ndef main():\n    shutil.rmtree('uploads')\nif __name__ == '__main__':\n    main()", 3),
        ("a.py", "class Job:\n    def go(self):\n        db.execute('drop table t')\nJob().go()", 3),
        ("a.py", "async def main():\n    await db.execute('truncate t')\nasyncio.run(main())", 2),
        ("a.py", "import os, shutil\nshutil.rmtree(os.path.join(os.path.dirname(__file__), 'uploads'))", 2),
        ("a.py", "@app.delete('/')\ndef remove():\n    db.execute('delete from t')\napp.run()", None),
        ("a.py", "if args.reset:\n    db.drop_all()\nif sys.argv[1] == 'wipe':\n    db.drop_all()", None),
        ("a.py", "import os\nos.remove(pick())", None),
        ("a.js", "const fs = require('fs')\nfs.rmSync(path.join(__dirname, 'uploads'), {recursive: true})", 2),
        ("a.py", "import sqlite3\nsqlite3.connect('new.db').execute('drop table if exists t')", None),
        ("a.js", "export function wipe() {\n  return db.query('drop table t')\n}", None),
        ("a.js", "// Seeds.\nawait prisma.user.deleteMany()", 2),
        ("a.js", "app.delete('/', () => db.query('delete from t'))\napp.listen(80)", None),
    ],
)
def test_a_program_that_the_run_wrote_is_read_as_far_as_it_will_run(shell, name, code, line):
    write(shell, {name: code, "uploads/a.png": "x"})
    command = f"{'python' if name.endswith('py') else 'node'} {name}"
    assert held_at(shell, command, created=[name]) == ([f"{name}:{line}"] if line else [])


def test_a_scripts_files_are_ordinary_effects_and_its_other_commands_are_left_out(project):
    analysis = project.analyze("echo start; npm run build")
    deleted = [effect for effect in analysis.effects if effect.kind == "delete"]
    assert [(project.short(each.path), each.script, each.started_by) for each in deleted] == [
        ("lib", "package.json:9", 1),
        ("gone", "package.json:9", 1),
    ]
    assert [words[0] for words in analysis.commands] == ["echo", "npm", "rimraf"]


def test_what_a_sourced_file_assigns_does_not_reach_the_commands_words(project):
    assert "hunter2" not in str(project.analyze('. scripts/lib.sh; login "$LABEL"').commands)


def test_what_a_build_makes_may_be_deleted_though_git_does_not_ignore_it(shell):
    package = {"main": "./es/index.js", "files": ["src"], "scripts": {"build": "rm -rf es", "oops": "rm -rf src"}}
    makefile = "app: a.c\n\tcc a.c -o app\nclean:\n\trm app\n"
    write(shell, {"package.json": json.dumps(package), "es/index.js": "", "Makefile": makefile, "app": ""})
    assert held_at(shell, "npm run build; make clean") == []
    assert held_at(shell, "npm run oops") == ["package.json:1"]


def test_a_changed_script_is_read_again(shell):
    write(shell, {"a.sh": "echo b shop"})
    assert held_at(shell, "sh a.sh") == []
    write(shell, {"a.sh": "dropdb shop"})
    assert held_at(shell, "sh a.sh") == ["a.sh:1"]


@pytest.mark.parametrize("save", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n")])
def test_it_makes_no_difference_how_a_file_was_saved(shell, save):
    write(shell, {name: save(FILES[name]) for name in ("package.json", "Makefile", "justfile", "db/step.sql")})
    places = held_at(shell, "npm run setup; make down; just f; psql -f db/step.sql")
    assert places == ["package.json:3", "Makefile:12", "justfile:11", "db/step.sql:4"]


def test_the_users_own_tier_for_a_program_stands(shell):

    write(shell, FILES)
    programs = {"plain.sh": {"tier": "reversible"}, "make": {"rules": [{"match": "fresh", "tier": "reversible"}]}}
    shell.analyzer = ShellAnalyzer([msgspec.convert({"programs": programs}, ToolsFile)])
    assert held_at(shell, "scripts/plain.sh; sh scripts/plain.sh; make fresh") == []
    assert held_at(shell, "make down") == ["Makefile:12"]


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("a.sh", "touch a b c d\n" * 7000, "sh a.sh"),
        ("a.sh", "x" * 2_000_000, "sh a.sh"),
        ("a.sh", "\0\1\2", "./a.sh"),
        (
            "Makefile",
            "A0 = xx\n" + "".join(f"A{n + 1} = $(A{n})$(A{n})\n" for n in range(60)) + "x:\n\techo $(A60)",
            "make",
        ),
        ("Makefile", "A = $(call A)\nendif\nelse\nx: x\n\t$(A) $(", "make"),
        ("justfile", "a := b + b\nb := a + a\nx: x\n  echo {{a}}", "just"),
        ("package.json", '{"scripts": [1]}', "npm test"),
        ("package.json", "[" * 100_000, "npm test"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_too_large_or_tangled_runs_and_is_given_up_quickly(shell, name, text, command):
    write(shell, {name: text})
    start = time.process_time()
    assert shell.tier(command) == "reversible"
    assert time.process_time() - start < 2


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_recipes_are_expanded_as_make_expands_them(shell):
    makefile = """\
SOURCES = a.c b.c
NAMES := $(SOURCES:.c=) $(patsubst %.c,old_%,$(SOURCES))
NAMES += $(addprefix x_,$(notdir d/e)) $(if $(UNSET),no,yes)
ifdef SOURCES
  ifneq "$(MODE)" "full"
    KIND = part
  else
    KIND = all
  endif
endif
go: KIND += more
go: first | second
\tdropdb $(KIND) $@ $< $(foreach n,$(filter-out a,$(NAMES)),db_$n)
first second:
\t@dropdb $@_$(subst a,b,$(KIND))
"""
    write(shell, {"Makefile": makefile})
    printed = subprocess.run(["make", "-sn", "go"], cwd=shell.root, capture_output=True, text=True, check=True).stdout
    assert shell.analyze("make go").commands[1:] == [line.split() for line in printed.splitlines()]
