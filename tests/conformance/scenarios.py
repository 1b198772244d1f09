"""What the policy must bring about on every runtime. Each docstring is a row of the table in docs/runtimes.md.

They check effects, such as whether a file exists, and not only what was decided.
"""

from support.host_apis import INPUT_TOKENS, OUTPUT_TOKENS, Say, Shell, Spawn, Write

DEPLOY = Shell("echo once >> deployed.txt")


def records(driver, event):
    return [record for record in driver.load_harness().engine.records(driver.run_id) if record.event == event]


def block(driver):
    """A blocked command or file write does not happen"""
    forbidden = Write(str(driver.project / "forbidden-written"), "text\n")
    driver.start("Make files.", Shell("touch forbidden-touched"), forbidden, Shell("touch allowed"))
    assert (driver.project / "allowed").exists()
    assert not list(driver.project.glob("forbidden*"))
    assert driver.heard("That file is off limits")


def approval(driver):
    """A held call runs exactly once after approval"""
    driver.start("Deploy.", DEPLOY)
    assert not (driver.project / "deployed.txt").exists()
    approvals = driver.load_harness().approvals
    [ticket] = approvals.list()
    approvals.approve(ticket.id)
    driver.resume(DEPLOY, DEPLOY)
    assert (driver.project / "deployed.txt").read_text() == "once\n"
    assert [again.id != ticket.id for again in approvals.list()] == [True]


def edited_approval(driver):
    """An approver's edit runs in place of the call"""
    driver.start("Deploy.", DEPLOY)
    approvals = driver.load_harness().approvals
    [ticket] = approvals.list()
    approvals.edit(ticket.id, {"command": "echo edited >> deployed.txt"})
    driver.resume(DEPLOY)
    assert (driver.project / "deployed.txt").read_text() == "edited\n"


def rewrite(driver):
    """A write that is sent back does not land, and its correction does"""
    notes = str(driver.project / "notes.txt")
    driver.start("Take notes.", Write(notes, "PLACEHOLDER\n"), Shell("ls > listing"), Write(notes, "Real notes.\n"))
    assert "notes.txt" not in (driver.project / "listing").read_text()
    assert driver.heard("no_placeholder")
    assert (driver.project / "notes.txt").read_text().strip() == "Real notes."


def call_budget(driver):
    """A spent call budget stops the run, parallel calls included"""
    parallel = [Shell(f"mkdir folder-{number}") for number in range(4)]
    driver.start("Make folders.", parallel, Shell("touch afterwards"))
    assert 1 <= len(list(driver.project.glob("folder-*"))) <= 2
    assert not (driver.project / "afterwards").exists()
    assert driver.load_harness().engine.state(driver.run_id).stop.hook_id == "two_folders"


def token_budget(driver):
    """A spent token budget stops the run"""
    driver.start("Make files.", *(Shell(f"touch file-{number}") for number in range(15)))
    affordable = 12000 // (INPUT_TOKENS + OUTPUT_TOKENS)
    # A host may run a call before it has written down what the reply with that call used.
    assert len(list(driver.project.glob("file-*"))) in (affordable, affordable + 1)
    assert driver.load_harness().engine.state(driver.run_id).stop.hook_id == "token_budget"


def refused_answer(driver):
    """A refused final answer is rewritten"""
    driver.start("Answer.", Say("The total is PLACEHOLDER."), Say("The total is 7."))
    assert driver.heard("no_placeholder")
    answers = [(record.response, record.decision) for record in records(driver, "pre_response")]
    assert answers == [("The total is PLACEHOLDER.", "rewrite"), ("The total is 7.", "allow")]


def bounded_rewrites(driver):
    """Rewrites end at the policy's count, and the answer is not accepted"""
    driver.start("Answer.", *(Say(f"PLACEHOLDER {number}") for number in range(10)))
    *sent_back, last = records(driver, "pre_response")
    assert [record.decision for record in sent_back] == ["rewrite", "rewrite"]
    assert last.decision not in ("allow", "rewrite")


def agent_scope(driver):
    """`date` runs in the main thread and is blocked in the `devops` subagent"""
    inside = [Shell("date > devops-date"), Shell("touch devops-was-here")]
    driver.start("Check the time.", Shell("date > main-date"), Spawn("devops"), subagent=inside)
    assert (driver.project / "main-date").exists()
    assert (driver.project / "devops-was-here").exists()
    assert not (driver.project / "devops-date").exists()
    [blocked] = [record for record in records(driver, "pre_tool_use") if record.decision == "block"]
    assert (blocked.agent_type, bool(blocked.agent_id)) == ("devops", True)


def silent_pass(driver):
    """A claim of success is refused until the required check passes"""
    fix = Shell("echo working > app.txt")
    driver.start("Fix the app.", Shell("echo broken > app.txt"), Say("All tests pass."), fix, Say("Fixed now."))
    assert driver.heard("app_works")
    assert [record.decision for record in records(driver, "pre_response")] == ["rewrite", "allow"]
    assert (driver.project / "app.txt").read_text() == "working\n"


def hand_off(driver):
    """The next session is handed the goal and the open ticket"""
    driver.start("Deploy the zebra service.", DEPLOY)
    [ticket] = driver.load_harness().approvals.list()
    assert not driver.heard("goppi built this hand-off")
    driver.start("Carry on.")
    assert driver.heard("- Deploy the zebra service.")
    assert driver.heard(f"## Open tickets\n- {ticket.id}")


SCENARIOS = [
    block,
    approval,
    edited_approval,
    rewrite,
    call_budget,
    token_budget,
    refused_answer,
    bounded_rewrites,
    agent_scope,
    silent_pass,
    hand_off,
]
