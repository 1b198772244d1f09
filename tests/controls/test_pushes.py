"""`pushes_to` goes by where a push really goes. Where it can, real git is asked for the right answer."""

import pytest
from support.team_repository import TeamRepository

RULES = """
- id: no_push_to_main
  event: pre_tool_use
  when: {pushes_to: [main, "release/*"]}
  decision: block
  examples:
    - {tool_name: shell, arguments: {command: git push origin HEAD:main}, decision: block}
    - {tool_name: shell, arguments: {command: git push -u origin feature}, decision: allow}
    - {tool_name: shell, arguments: {command: git switch -c x && git push origin HEAD}, decision: allow}
    - {tool_name: shell, arguments: {command: git push}, decision: block}
- id: uv_not_pip
  event: pre_tool_use
  when: {command: [pip install, pip uninstall]}
  decision: block
"""
FILES = {
    "ship.sh": "#!/bin/sh\ngit switch -q main\ngit push\n",
    "share.sh": '#!/bin/sh\nBRANCH=$(git rev-parse --abbrev-ref HEAD)\ngit push origin "$BRANCH"\n',
    "setup.sh": "#!/bin/sh\nset -e\npython3 -m pip install -r requirements.txt\n",
    "Makefile": "PIP ?= pip\nship:\n\tgit push origin HEAD:main\n"
    "deps:\n\t$(PIP) install x\nsync:\n\tuv pip install x\n",
}


@pytest.fixture
def team(tmp_path):
    team = TeamRepository(tmp_path / "project", RULES, FILES)
    team.sh("git commit -q --allow-empty -m ahead && git tag v1 && git switch -qc feature")
    return team


def blocked(team, commands):
    return [command for command in commands if team.ask(command).hook_id == "no_push_to_main"]


UPSTREAM = "git branch -qu origin/main && git config push.default upstream"
AS_GIT_DOES = [
    ("", "git push -u origin feature"),
    ("", "git push origin HEAD"),
    ("", "git push origin HEAD:main"),
    ("", "git push origin @:refs/heads/release/2"),
    ("", "git push origin feature:heads/main"),
    ("", "git push origin main:backup"),
    ("", "git push --all origin"),
    ("", "git push --mirror origin"),
    ("", "git push origin :"),
    ("", "git push origin 'refs/heads/*:refs/heads/*'"),
    ("", "git push origin 'refs/heads/*:refs/heads/backup/*'"),
    ("", "git push origin v1"),
    ("", "git push --dry-run origin main"),
    ("", "git switch -q main && git push"),
    ("", "git checkout -q - && git push"),
    ("", "git switch -q main && git switch -q - && git push origin HEAD"),
    ("", "git push origin $(git branch --show-current)"),
    ("", "for b in feature main; do git push origin $b; done"),
    ("", "sh ship.sh"),
    ("", "sh share.sh"),
    ("", "make ship"),
    ("", "git worktree add -q ../other main && cd ../other && git push"),
    ("", "git -c remote.origin.push=HEAD:main push origin"),
    ("", "git config alias.p push && git p origin main"),
    ("", "git config push.default matching && git push origin"),
    ("git config alias.ship '!git push origin HEAD:main'", "git ship"),
    ("git config alias.p push", "git p origin feature"),
    ("git config alias.p push && git worktree add -q ../other main", "git -C ../other p"),
    ("git worktree add -q ../other main", "git --git-dir=../other/.git push origin HEAD"),
    ("git config remote.origin.push refs/heads/feature:refs/heads/main", "git push origin feature"),
    (
        "git remote add up ../remote.git && git config remote.up.push HEAD:main"
        " && git config branch.feature.pushRemote up",
        "git push",
    ),
    (UPSTREAM, "git push"),
    (UPSTREAM, "git push origin feature"),
    (UPSTREAM, "git push origin HEAD"),
    ("git branch -qu origin/main && git config push.default current", "git push"),
    ("git switch -q main", "git push"),
    ("git switch -q main", "sh share.sh"),
    ("git switch -q main", "git push --tags"),
    ("git switch -q main", "git checkout -qb fix && git push -u origin HEAD"),
    ("git switch -q main", "git switch -q missing; git push"),
]


def test_a_push_is_blocked_exactly_when_git_would_move_a_named_branch(team):
    team.sh("mkdir ../saved && cp -a .git ../remote.git ../saved")
    tips = "git -C ../remote.git for-each-ref refs/heads/main refs/heads/release"
    before, wrong = team.sh(tips), []
    for setup, command in AS_GIT_DOES:
        team.sh(f"rm -rf .git ../remote.git ../other && cp -a ../saved/.git . && cp -a ../saved/remote.git ..; {setup}")
        is_blocked = bool(blocked(team, [command]))
        team.sh(command, check=False)
        if is_blocked != (team.sh(tips) != before):
            wrong.append((setup, command, is_blocked))
    assert wrong == []


def test_deletes_and_forges_count_too(team):
    commands = [
        "git push origin :main",
        "git push origin --delete release/1",
        "git subtree push --prefix docs origin main",
        "ssh build 'cd app && git push origin main'",
        "gh api -X PUT repos/a/b/contents/x.md -f message=m -f content=eA==",
        "gh api -X PATCH repos/a/b/git/refs/heads/main -f sha=abc",
        """curl -X PUT https://api.github.com/repos/a/b/contents/x -d '{"branch": "main"}'""",
        "gh repo sync a/b",
    ]
    harmless = [
        "git push origin --delete feature",
        'git push origin "fix/$TICKET"',
        "git push origin maintenance",
        "echo git push origin main",
        "git pull origin main",
        "gh pr create --base main --fill",
        "gh api repos/a/b/contents/x.md",
        "gh api -X PUT repos/a/b/contents/x.md -f branch=feature",
    ]
    assert blocked(team, commands + harmless) == commands


def test_a_push_that_cannot_be_told_is_refused_with_the_way_on(team):
    for command in ('git push origin "$TARGET"', 'cd "$DIR" && git push', "gh pr checkout 4 && git push"):
        decision = team.ask(command)
        assert decision.decision == "block" and "Name the branch" in decision.reason, command


def test_tools_that_write_to_a_branch(team):
    def is_blocked(name, **arguments):
        return team.ask_tool(f"mcp__forge__{name}", **arguments).hook_id == "no_push_to_main"

    assert is_blocked("push_files", owner="a", repo="b", branch="main", files=[])
    assert is_blocked("create_or_update_file", owner="a", repo="b", path="x", content="y")
    assert is_blocked("git_push", branch="release/1")
    assert not is_blocked("git_push", repo_path=".")
    assert not is_blocked("push_files", owner="a", repo="b", branch="feature", files=[])
    assert not is_blocked("get_file_contents", owner="a", repo="b", branch="main")
    assert not is_blocked("create_branch", owner="a", repo="b", branch="fix", from_branch="main")


def test_examples_do_not_depend_on_the_checkout_and_a_remote_in_a_name_is_an_error(team):
    assert team.json("check")["counts"]["examples"] == 4
    team.write("hooks/hooks.yaml", RULES.replace("[main,", "[origin/main,"))
    assert "would never match" in team.goppi("check", exit_code=2).stderr


def test_uv_and_not_pip(team):
    pip = ["pip install x", "pip3 install x", "pip3.12 install x", "python -m pip install x", "uv run pip install x"]
    pip += [".venv/bin/pip install x", ".venv/bin/python -mpip -q install x", "sh setup.sh", "make deps"]
    fine = ["uv pip install x", "uv add x", "make sync", "pip list", "grep 'pip install' README.md", "cat setup.sh"]
    assert [command for command in pip + fine if team.ask(command).hook_id == "uv_not_pip"] == pip


def test_a_committed_program_is_blocked_only_for_a_push_that_it_will_make(team):
    push = "subprocess.run(['git', 'push', 'origin', 'HEAD:main'])"
    team.files({
        "ship.py": f"import subprocess\ndef main():\n    if not DRY_RUN:\n        {push}\n"
        "if __name__ == '__main__':\n    main()\n",
        "dev.py": f"import subprocess, sys\nif sys.argv[1] == 'release':\n    {push}\nif wanted():\n    {push}\n"
        "subprocess.run(['rm', '-rf', '../data'])\n",
        "ship.js": "require('child_process').execSync('git push origin main');\n",
    })  # fmt: skip
    team.sh("git add -A && git commit -qm tools")
    pushing = ["python ship.py", "python dev.py release", "node ship.js"]
    assert {team.ask(each).decision for each in pushing} == {"block"}
    assert {team.ask(each).decision for each in ("python ship.py --dry-run", "python dev.py lint")} == {"allow"}
