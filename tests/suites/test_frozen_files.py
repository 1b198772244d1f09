"""The files behind an agent and its checks are conditions of a suite."""

import shutil
import sys
import venv
from importlib import metadata

import pytest
from support.suites import RUN, agent, cases, run_suite

from goppi.suites.prompt_files import prompt_files
from goppi.system.imports import with_imports


def changed_between_suites(project, edit, **options):
    before = run_suite(project, repeat=1, **options)
    edit()
    after = run_suite(project, repeat=1, **options)
    assert before["valid"] and after["valid"]
    return list(project.json("compare", before["suite_id"], after["suite_id"], exit_code=None)["frozen_differences"])


@pytest.mark.parametrize(
    "check",
    [
        "run: sh {root}/tests/check.sh > {root}/out.txt",
        "run: 'sh \"{root}\"/tests/check.sh'",
        "run: cd {root}/tests && sh check.sh && date > seen.txt",
        "run: sh check.sh, cwd: {root}/tests",
        "run: cp {root}/tests/ch*.sh . && sh check.sh",
    ],
)
def test_a_test_that_an_evaluator_runs_is_frozen(project, check):
    agent(project, 'return "ok"')
    cases(project, "a", expected={"evaluators": ["e"]})
    project.write("evaluators/e.yaml", "id: e\ntype: command\n" + check.format(root=project.root).replace(", ", "\n"))
    project.write("../tests/check.sh", "exit 1")
    assert changed_between_suites(project, lambda: project.write("../tests/check.sh", "exit 0")) == ["check_files"]


def test_a_schema_and_a_hooks_code_are_frozen(project):
    agent(project, 'return "{}"')
    cases(project, "a", expected={"json_schema": "answer.schema"})
    project.write("answer.schema", '{"required": ["a"]}')
    assert changed_between_suites(project, lambda: project.write("answer.schema", '{"type": "object"}')) == [
        "check_files"
    ]
    project.write("hooks/h.yaml", "{id: h, event: pre_response, run: sh agent-harness/judge.sh}")
    project.write("judge.sh", "echo block")
    assert changed_between_suites(project, lambda: project.write("judge.sh", "echo allow")) == ["check_files"]


def test_a_module_that_a_command_imports_is_frozen(project):
    cases(project, "a")
    project.write("../main.py", "import words\nprint(words.ANSWER)")
    project.write("../words.py", "ANSWER = 'no'")
    runtime = f"command:{sys.executable} -m main"
    assert changed_between_suites(project, lambda: project.write("../words.py", "ANSWER = 'ok'"), runtime=runtime) == [
        "agent_code"
    ]


def test_a_suite_does_not_resume_after_an_imported_module_has_changed(project):
    agent(project, "from brain import replies\nreturn task.run.call(send_email, to=replies.TO).text")
    cases(project, "a")
    project.write("../brain/replies.py", "TO = 'a'")
    suite = project.json(*RUN, "--repeat", 1, exit_code=3)["suite_id"]
    project.write("../unrelated.py", "")
    project.goppi("resume", suite, exit_code=3)
    project.write("../brain/replies.py", "TO = 'b'")
    assert "agent_code changed" in project.goppi("resume", suite, exit_code=2).stderr


def test_imports_are_followed_through_packages_and_languages(tmp_path):
    files = {
        "app/__init__.py": "",
        "app/main.py": "import json, importlib\nfrom . import a\ndef f():\n    importlib.import_module('lazy')",
        "app/a.py": "from .sub.b import thing",
        "app/sub/b.py": "this is not Python",
        "lazy.py": "import app.main",
        "run.sh": 'node "$HERE"/../nothing.js; node web/index.js',
        "web/index.js": "import x from './x.js'; require('./lib')",
        "web/x.ts": "",
        "web/lib/index.js": "",
    }
    for name, text in {**files, "app/unused.py": ""}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = with_imports([tmp_path / "app/main.py", tmp_path / "run.sh"])
    assert {str(file.relative_to(tmp_path)) for file in found} == set(files)


def test_a_prompt_that_is_edited_in_mid_suite_makes_it_invalid_and_a_log_does_not(project):
    prompt, log = project.write("../prompt.txt", "Be brief."), project.write("../prompts_seen.txt", "")
    cases(project, "a")
    agent(project, f"open({str(log)!r}, 'a').write('x')\nreturn open({str(prompt)!r}).read()")
    assert run_suite(project, repeat=1)["valid"]
    agent(project, f"import os\nos.truncate({str(prompt)!r}, 2)\nreturn 'ok'")
    assert not project.json(*RUN, "--repeat", 1, exit_code=None)["valid"]


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ('TEXT = (Path(__file__).parent / "prompt.txt").read_text()', ["app/prompt.txt"]),
        ('SYSTEM = open(os.path.join(ROOT, "texts", "role.md")).read()\nlog.write(SYSTEM)', ["texts/role.md"]),
        ('text = (ROOT / "prompts" / f"{name}.j2").read_text()', ["prompts/a.j2"]),
        ("const text = readFileSync(`${here}/prompt.txt`, 'utf8')", ["app/prompt.txt"]),
        ('LAST = HERE / "prompt.txt"\nLAST.write_text(request)', []),
        ('with open("prompt.txt", "w") as file:', []),
        ('os.system("make texts/role.md")', []),
        ('answer = ask(prompt, output="texts/role.md")', []),
        ('notes = open("texts/role.md").read()', []),
    ],
)
def test_prompts_are_found_however_the_source_names_them(tmp_path, source, found):
    for name in ("app/agent.py", "app/prompt.txt", "texts/role.md", "prompts/a.j2", "prompts/cache.db"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    assert prompt_files([tmp_path / "app/agent.py"], tmp_path) == {tmp_path / name for name in found}


def install(folder, name, version, *files):
    """As pip leaves a distribution."""
    for old in folder.glob(f"{name}-*.dist-info"):
        shutil.rmtree(old)
    record = "".join(f"{file},,\n" for file in files)
    for file, text in {**dict.fromkeys(files, ""), f"{name}-{version}.dist-info/RECORD": record}.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text)


@pytest.mark.parametrize(
    ("statement", "file"),
    [
        ("import oracle", "oracle/__init__.py"),
        ("from oracle import *", "oracle.py"),
        ("from cloud import ai", "cloud/ai/x.py"),
    ],
)
def test_an_upgrade_of_a_package_that_a_command_imports_is_a_change(project, statement, file):
    venv.create(project.root / "env", symlinks=True)
    [packages] = project.root.glob("env/lib/python*/site-packages")
    install(packages, "oracle_sdk", "1.0", file)
    install(packages, "unused", "1.0", "cloud/storage/__init__.py", "oracle_extras/__init__.py")
    cases(project, "a")
    project.write("../main.py", f"{statement}\nprint('ok')")

    def upgrade():
        install(packages, "oracle_sdk", "2.0", file)
        install(packages, "unused", "2.0", "cloud/storage/__init__.py", "oracle_extras/__init__.py")

    assert changed_between_suites(project, upgrade, runtime="command:env/bin/python main.py") == ["package oracle-sdk"]


def test_a_python_agents_packages_are_frozen_but_not_goppi_itself(project):
    agent(project, "import msgspec\nreturn 'ok'")
    cases(project, "a")
    frozen = project.json(*RUN, "--repeat", 1)["frozen"]
    assert {name: frozen[name] for name in frozen if " " in name} == {"package msgspec": metadata.version("msgspec")}


def test_an_upgrade_of_an_npm_package_is_a_change(project):
    cases(project, "a")
    project.write("../app/main.js", "import { ask } from '@oracle/sdk/chat'; import fs from 'node:fs'")

    def put(version):
        project.write("../node_modules/@oracle/sdk/package.json", f'{{"version": "{version}"}}')

    put("1.0.0")
    changed = changed_between_suites(project, lambda: put("1.1.0"), runtime="command:echo ok app/main.js")
    assert changed == ["package @oracle/sdk"]
