"""The manual's examples load and run, its commands exist, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import jsonschema_rs
import openpyxl
import pytest
from markdown_it import MarkdownIt

from goppi.cli.main import COMMANDS, goppi
from goppi.cli.schema import FILE_KINDS, schema_of
from goppi.workspace.reader import parse_data

REPOSITORY = Path(__file__).parents[2]
PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("examples/**/README.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info in languages]


def named_files(page):
    """The blocks whose first line names the file that they are."""
    first_lines = ((re.match(r"# (\S+\.\w+)\n", block), block) for block in blocks(page, "yaml", "python", "text"))
    return [(found[1], block) for found, block in first_lines if found]


def kind_of(path):
    parts = Path(path).parts
    inner = parts[parts.index("agent-harness") + 1] if "agent-harness" in parts else ""
    return Path(inner).stem if path.endswith(".yaml") and Path(inner).stem in FILE_KINDS else None


@pytest.mark.parametrize("page", [page for page in PAGES if named_files(page)], ids=lambda page: page.name)
def test_the_files_on_a_page_make_a_valid_workspace(project, page):
    seen = set()
    sheet = openpyxl.Workbook()  # The READMEs name the reader's own spreadsheet.
    for row in (["question", "answer", "질문", "정답"], ["a", "b", "c", "d"]):
        sheet.active.append(row)
    sheet.save(project.root / "questions.xlsx")
    for name, text in [*named_files(page), (None, None)]:
        if name is None or name in seen:  # A page may show a second version of a file.
            project.goppi("trust")
            project.goppi("check")
        if name:
            seen.add(name)
            project.write(f"../{name}", text)


@every_page
def test_the_yaml_on_a_page_matches_the_editor_schemas(page):
    for name, text in named_files(page):
        for document in parse_data(text, name) if kind_of(name) else ():
            jsonschema_rs.validate(schema_of(kind_of(name)), document)


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_the_published_schemas_are_current_and_refuse_an_unknown_key(kind):
    published = json.loads((REPOSITORY / f"schemas/{kind}.json").read_text())
    assert published == schema_of(kind), f"Run: goppi schema {kind} > schemas/{kind}.json"
    assert not jsonschema_rs.is_valid(published, {"no_such_key": 1})


@every_page
def test_the_python_on_a_page_compiles(page):
    for block in blocks(page, "python"):
        compile(block, str(page), "exec", flags=0x2000)  # Top-level await.


def test_the_python_api_example_runs(project):
    example, *_ = blocks(REPOSITORY / "docs/python.md", "python")
    subprocess.run([sys.executable, "-c", example], cwd=project.root, check=True)


@every_page
def test_every_command_on_a_page_has_those_options(page):
    inline = [child.content for token in tokens(page) for child in token.children or () if child.type == "code_inline"]
    lines = [line for block in blocks(page, "sh", "bash") for line in block.replace("\\\n", "").splitlines()]
    for line in (*inline, *lines):
        if found := re.search(r"(?:^|[$|] )goppi ([a-z].*)", line):
            check_command(shlex.split(found[1], comments=True))


def check_command(words):
    context = click.Context(goppi)
    command = goppi.get_command(context, words[0])
    if isinstance(command, click.Group) and words[1:2] and words[1].isalpha() and words[1].islower():
        command = command.commands[words[1]]
    options = {"--help", *(option for each in command.params for option in (*each.opts, *each.secondary_opts))}
    for word in words[1:]:
        if word in ("--", "|", "&&"):
            break
        assert not word.startswith("--") or word.partition("=")[0] in options, f"goppi {shlex.join(words)}: {word}"


@every_page
def test_every_link_on_a_page_leads_somewhere(page):
    children = [child for token in tokens(page) for child in token.children or ()]
    for link in (child.attrs.get("href") or child.attrs.get("src") for child in children):
        if link and "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or not anchor.isascii() or "%" in anchor or anchor in anchors(target), link


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", [name for section in COMMANDS.values() for name in section])
def test_every_command_has_help_and_is_in_the_manual(name):
    assert goppi.get_command(click.Context(goppi), name).help
    assert any(f"goppi {name}" in page.read_text(encoding="utf-8") for page in PAGES)
