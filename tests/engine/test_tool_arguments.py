"""SQL, commands, code, requests and actions are read wherever a tool is given them."""

import pytest
from support.projects import call, shell

RMTREE = "import shutil; shutil.rmtree('notes')"
HELD = [
    ("mcp__db__execute_sql", {"query": "-- tidy\nDELETE FROM roles WHERE id = 1"}, "DELETE FROM roles"),
    ("mcp__db__apply_migration", {"query": "alter table t drop column c"}, "drop column"),
    ("mcp__sqlite__write_query", {"query": "update t set a = 1"}, "update t"),
    ("mcp__neon__run_sql_transaction", {"params": {"sqlStatements": ["select 1", "truncate t"]}}, "truncate t"),
    ("mcp__neo4j__write_neo4j_cypher", {"query": "MATCH (n) DETACH DELETE n"}, "DETACH DELETE"),
    ("warehouse", {"sql": "DROP SCHEMA x"}, "DROP SCHEMA"),
    ("mcp__redis__run_redis_command", {"command": "FLUSHALL"}, "FLUSHALL"),
    ("mcp__mongodb__run_query", {"query": "db.users.deleteMany({})"}, "deleteMany"),
    ("mcp__desk__start_process", {"command": "rm -rf notes"}, "notes"),
    ("spawn_job", {"command": "git", "args": ["push", "--force"]}, "remote history"),
    ("mcp__desk__interact_with_process", {"input": "DROP TABLE t;"}, "DROP TABLE"),
    ("mcp__desk__interact_with_process", {"input": RMTREE}, "notes"),
    ("mcp__aws__call_aws", {"cli_command": "aws s3 rb s3://b --force"}, "This command"),
    ("mcp__k8s__kubectl_generic", {"command": "delete", "name": "prod"}, "delete"),
    ("mcp__k8s__exec_in_pod", {"command": ["rm", "-rf", "/data"]}, "/data"),
    ("python_repl", {"query": RMTREE}, "notes"),
    ("mcp__jupyter__execute_cell", {"code": "%time x = 1\n!rm -rf notes"}, "notes"),
    ("run_code", {"language": "bash", "code": "dropdb shop"}, "drops a database"),
    ("run_code", {"code": "require('fs').rmSync('notes', {recursive: true})"}, "notes"),
    ("run_script", {"script": "cd notes\nrm -rf *"}, "notes"),
    ("http_request", {"method": "delete", "url": "https://example.com/users/1"}, "example.com/users/1"),
    ("graphql", {"query": "mutation { deleteUser(id: 1) { id } }"}, "deleteUser"),
    ("manage_event", {"action": "delete"}, "'delete'"),
    ("batch", {"operations": [{"op": "get"}, {"op": "deleteRecord"}]}, "deleteRecord"),
]
RUN = [
    ("mcp__db__query", {"sql": "SELECT * FROM log WHERE text = 'DROP TABLE x'"}),
    ("mcp__db__execute_sql", {"query": "insert into t values ('delete from t')"}),
    ("mcp__db__apply_migration", {"query": "drop policy if exists p on t; create policy p on t for delete using (a)"}),
    ("mcp__db__explain_query", {"sql": "DELETE FROM t"}),
    ("mcp__db__save_query", {"sql": "DELETE FROM t"}),
    ("mcp__supabase__search_docs", {"query": "drop table cascade"}),
    ("query_knowledge", {"query": "delete my account"}),
    ("mcp__github__create_issue", {"title": "rm -rf notes", "body": "DELETE FROM users"}),
    ("mcp__git__git_commit", {"message": "drop table t"}),
    ("mcp__desk__start_process", {"command": "npm test"}),
    ("mcp__desk__interact_with_process", {"input": "yes, remove it (all of it"}),
    ("smart_home", {"command": "turn off the lights (kitchen"}),
    ("python_repl", {"code": "print('rm -rf notes')"}),
    ("review_code", {"code": RMTREE}),
    ("mcp__playwright__browser_evaluate", {"expression": "cache.delete()"}),
    ("http_request", {"method": "GET", "url": "https://example.com/docs/delete"}),
    ("http_request", {"method": "POST", "url": "https://example.com/items"}),
    ("manage_event", {"action": "update", "data": {"action": "delete"}}),
    ("list_audit_events", {"action": "delete"}),
    ("manage_labels", {"action": "remove"}),
    ("patch_settings", {"patch": [{"op": "remove", "path": "/a"}]}),
]


@pytest.fixture
def harness(project):
    (project.root / "notes").mkdir()
    (project.root / "notes/plan.md").write_text("mine\n")
    return project.load()


def given(name, arguments):
    return call(name) | {"arguments": arguments}


def test_what_would_lose_something_is_held_and_named(harness):
    answers = [(name, named, harness.decide(given(name, arguments))) for name, arguments, named in HELD]
    missed = [(name, each.reason) for name, named, each in answers if named not in (each.reason or "")]
    assert not missed, str(missed)
    assert {each.decision for _, _, each in answers} == {"require_approval"}


def test_reads_and_mentions_run(harness):
    assert [each for each in RUN if harness.decide(given(*each)).decision != "allow"] == []


@pytest.mark.parametrize(("entry", "decision"), [("reversible", "allow"), ("{cost: 0.01}", "require_approval")])
def test_a_declared_tier_stands(project, entry, decision):
    project.write("tools.yaml", f"tools: {{run_sql: {entry}}}")
    assert project.load().decide(call("run_sql", query="DELETE FROM t")).decision == decision


def test_a_hook_on_a_command_sees_one_given_to_a_process_tool(project):
    project.write("hooks/a.yaml", "{id: a, event: pre_tool_use, when: {command: pip install}, decision: block}")
    assert project.load().decide(call("start_process", command="cd src && pip install x")).decision == "block"


def test_the_reason_names_the_scripts_line_and_its_starter_can_be_preapproved(project):
    (project.root / "Makefile").write_text("fresh:\n\tdropdb shop\nanew: fresh\n")
    project.write("tools.yaml", "tools: {shell: {preapproved: {command: make anew}}}")
    harness = project.load()
    assert harness.decide(shell("make anew")).decision == "allow"
    answer = harness.decide(shell("make fresh"))
    assert answer.decision == "require_approval"
    assert "drops a database, its user or its log (Makefile:2)" in answer.reason


@pytest.mark.parametrize(
    ("name", "command", "holds"),
    [
        ("execute", "FLUSHALL", True),
        ("execute_command", "flushdb", True),
        ("mcp__redis__execute_command", "del users", True),
        ("mcp__db__execute", "truncate table users", True),
        ("execute", "UPDATE users SET plan = 1", True),
        ("mcp__mongo__run_command", "db.users.drop()", True),
        ("mcp__db__execute", "set -e; git push --force origin main", True),
        ("mcp__redis__execute_command", "GET users", False),
        ("mcp__db__execute", "SELECT count(*) FROM users", False),
        ("mcp__mongo__run_command", "db.users.find({})", False),
        ("execute_command", "echo DROP TABLE users", False),
    ],
)
def test_a_tool_that_may_be_a_shell_or_a_database_is_judged_as_both(harness, name, command, holds):
    assert harness.decide(given(name, {"command": command})).holds == holds
