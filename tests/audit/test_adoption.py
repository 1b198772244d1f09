import shutil
import textwrap

import pytest
from support.projects import Project, shared

from goppi.hosts.codex.trust import trust_key, trusted_hash

OWN_HOOK = "tools: Bash\nhooks:\n  PreToolUse:\n    - hooks:\n        - {type: command, command: check-it}"
ROUTE = "id: no_date\nevent: pre_tool_use\nwhen: {agent_type: devops, command: date}\ndecision: block"


def test_the_three_layers_with_goppi_installed(folder):
    folder.agent("devops", "tools: Bash")
    folder.agent("writer")
    folder.agent("careful", OWN_HOOK)
    folder.write("agent-harness/hooks/route.yaml", ROUTE)
    assert folder.covered() == {"devops": [], "writer": [], "careful": ["frontmatter"]}
    assert folder.subjects("inactive_hook") == ["no_date"]
    assert folder.points()[7] == "not_met"

    Project(folder.root).goppi("install", "claude-code")
    audit = folder.audit()
    covered = {name: adoption.covered for name, adoption in audit.adoption.items()}
    assert covered == {"observation": 3, "dispatcher": 1, "frontmatter": 1, "subagent_matcher": 0}
    assert (audit.agents.with_hooks, audit.agents.uncovered) == (1, ["writer"])
    assert folder.found("inactive_hook") == []
    assert (folder.points()[4], folder.points()[7]) == ("met", "met")


def test_a_teams_own_dispatcher_and_matchers_name_whole_agents(folder):
    for name in ("dev", "devops", "qa"):
        folder.agent(name)
    folder.write(".claude/hooks/route.py", "if event['agent_type'] == 'devops': check()")
    folder.hook_settings('python3 "$CLAUDE_PROJECT_DIR"/.claude/hooks/route.py')
    folder.hook_settings("log-it", "SubagentStart", ".claude/settings.local.json", matcher="qa|de")
    assert folder.covered() == {
        "dev": ["observation"],
        "devops": ["observation", "dispatcher"],
        "qa": ["observation", "subagent_matcher"],
    }


def test_the_users_own_settings_cover_a_projects_agents(folder, scratch_home):
    folder.agent("a")
    folder.hook_settings("jq .agent_type >> log", file=scratch_home / ".claude/settings.json")
    assert folder.covered() == {"a": ["observation"]}


def test_the_riskiest_uncovered_agents_come_first(folder):
    folder.agent("a-reader")
    folder.agent("b-coder", "tools: Bash, Edit")
    folder.agent("c-devops", "tools: Bash, Edit")
    folder.agent("d-unchecked", "permissionMode: bypassPermissions")
    assert folder.audit().agents.uncovered == ["d-unchecked", "c-devops", "b-coder", "a-reader"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": "x", "disableAllHooks": True}, "switches every hook off"),
        ({"command": "x", "event": "PreTooluse"}, "Did you mean 'PreToolUse'?"),
        ({"command": "bash ${CLAUDE_PROJECT_DIR}/gone.sh"}, "gone.sh does not exist"),
        ({"command": "x", "cleanupPeriodDays": "soon"}, "cleanupPeriodDays"),
        ({"command": ""}, "no 'command'"),
        ({"command": "x", "file": ".codex/hooks.json", "version": 1}, "discards this whole file"),
    ],
)
def test_why_a_settings_hook_is_inactive(folder, settings, cause):
    folder.hook_settings(**settings)
    (finding,) = folder.found("inactive_hook")
    assert cause in f"{finding.message} {finding.fix}"
    assert finding.line == 3


def test_frontmatter_hooks_need_trust_and_do_nothing_in_a_plugin(folder, scratch_home):
    folder.agent("local", OWN_HOOK)
    folder.agent("packaged", OWN_HOOK, folder="plugin/agents")
    folder.write("plugin/.claude-plugin/plugin.json", {"name": "p"})
    folder.write(scratch_home / ".claude.json", {"projects": {}})
    assert folder.subjects("inactive_hook") == ["local", "packaged"]
    folder.write(scratch_home / ".claude.json", {"projects": {str(folder.root): {"hasTrustDialogAccepted": True}}})
    assert folder.subjects("inactive_hook") == ["packaged"]
    audit = folder.audit()
    assert (audit.agents.with_hooks, audit.adoption["frontmatter"].covered) == (2, 1)


def test_a_changed_codex_hook_is_untrusted_again(folder, scratch_home):
    file = folder.hook_settings("check-it", file=".codex/hooks.json")
    confirmed = trusted_hash("PreToolUse", {"type": "command", "command": "check-it"}, "")
    entry = f'[hooks.state."{trust_key(str(file), "PreToolUse")}"]\ntrusted_hash = "{confirmed}"'
    folder.write(scratch_home / ".codex/config.toml", entry)
    assert folder.found("inactive_hook") == []
    folder.hook_settings("check-it --more", file=".codex/hooks.json")
    assert folder.subjects("inactive_hook") == ["codex"]


def test_an_english_skill_rule_is_backed_only_by_a_hook_about_the_same_thing(folder):
    body = "# Ship\nNever run `git push --force`.\nYou MUST update the changelog.\n```\nNEVER in code\n```\n"
    folder.write("agent-harness/skills/ship/SKILL.md", body)
    folder.write(
        "agent-harness/hooks/h.yaml", "id: h\nevent: pre_tool_use\nwhen: {command: git push --force}\ndecision: block"
    )
    assert [(rule.line, rule.backed_by) for rule in folder.audit().skills.rules] == [(2, "h"), (3, None)]
    assert [finding.line for finding in folder.found("unbacked_rule")] == [3]


@pytest.mark.parametrize(("applies_to", "backer"), [("ship", "h"), ("sh*", None)])
def test_a_hook_is_named_for_a_skill_only_if_the_engine_would_apply_it(folder, applies_to, backer):
    folder.write("agent-harness/skills/ship/SKILL.md", "# Ship\nYou MUST update the changelog.\n")
    hook = f"id: h\napplies_to: {applies_to}\nevent: pre_response\ndecision: block\nreason: Update the changelog."
    folder.write("agent-harness/hooks/h.yaml", hook)
    assert [(rule.backed_by, rule.similar_hook) for rule in folder.audit().skills.rules] == [(None, backer)]


def test_korean_rules_meet_hooks_written_in_english(folder):
    shutil.copytree(shared("formats"), folder.root / "agent-harness")
    backers = {rule.text: rule.backed_by or rule.similar_hook for rule in folder.audit().skills.rules}
    assert backers["외부 고객에게 메시지를 보낸다."] == "require_approval_for_high_risk_actions"
    assert backers["핵심 주장에는 출처를 붙인다."] == "citation_and_policy_oracle"
    assert backers["max_tool_calls: 40"] == "the skill's Budget"
    assert backers["stop_when_confidence_is_low: true"] is None


def test_a_rule_is_a_whole_sentence_however_it_is_wrapped(folder):
    body = """
        Be brief. Never
        skip the review (e.g. at night). Say "you must try" kindly.

        **Never:**
        - Merge on a
          Friday

        | You must | not count |
        |---|---|
    """
    folder.write("skills/ship/SKILL.md", textwrap.dedent(body))
    rules = [(rule.line, rule.text) for rule in folder.audit().skills.rules]
    assert rules == [(2, "Never skip the review (e.g. at night)."), (6, "Never: Merge on a Friday")]


@pytest.mark.parametrize(
    ("rule", "backer"),
    [
        ("Never run `git push --tags`.", "no_tags"),
        ("Never run `git push origin --dry-run`.", None),
        ("Never use `rm -rf`.", None),
        ("Never force push.", "tiers"),
        ("Do not forget to run `git push --tags`.", None),
        ("Never run `git push --tags` or delete a release.", None),
        ("Don't run `yarn`; use `git push --tags`.", None),
        ("Never `npm pack` before `make test` passes.", "gate"),
        ("## Budget\n- max_tool_calls: 40", "few"),
        ("## Budget\n- max_tool_calls: 20", None),
    ],
)
def test_a_command_or_a_limit_in_a_rule_is_put_to_the_policy(folder, rule, backer):
    folder.write(".claude/skills/ship/SKILL.md", rule)
    folder.write("agent-harness/evaluators/e.yaml", f"{{id: e, type: command, run: touch {folder.root}/ran}}")
    folder.write(
        "agent-harness/hooks/h.yaml",
        """
        - {id: no_tags, event: pre_tool_use, when: {command: git push --tags}, decision: block}
        - {id: gate, event: pre_tool_use, when: {command: npm pack}, evaluators: [e]}
        - {id: few, limits: {max_tool_calls: 30}}
        """,
    )
    assert [each.backed_by for each in folder.audit().skills.rules] == [backer]
    assert not (folder.root / "ran").exists()


def test_an_async_hook_is_a_fault_only_if_it_means_to_block(folder):
    handlers = [{"type": "command", "command": command, "async": True} for command in ("play-sound", "x || exit 2")]
    folder.write(".claude/settings.json", {"hooks": {"PreToolUse": [{"hooks": handlers}]}})
    assert len(folder.found("background_gate")) == 1
