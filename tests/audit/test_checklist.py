import pytest
from support.projects import recorded

from goppi.audit.auditing import run_audit

GOOD_TOOLS = '''
import goppi

@goppi.tool(tier="read")
def find_order(order_no: str):
    """주문번호로 단건 주문의 상태와 결제 정보를 조회합니다. 기간 검색에는 쓰지 않습니다"""

@goppi.tool(tier="irreversible")
async def cancel_order(order_no: str, reason: str):
    """Cancels a paid order and refunds the card. To look only, use find_order."""
'''


def test_the_points_come_with_five_before_four_and_cannot_tell_without_evidence(folder):
    folder.write("skills/a/SKILL.md", "# A")
    assert list(folder.points().items()) == [(number, "cannot_tell") for number in (1, 2, 3, 5, 4, 6, 7, 8)]


def test_well_made_tools_meet_what_can_be_told(folder):
    folder.write("shop.py", GOOD_TOOLS)
    folder.write("agent-harness/skills/refunds/SKILL.md", "---\ntools: [find_order, cancel_order]\n---\n# Refunds")
    assert folder.audit().findings == []
    assert folder.points() == dict.fromkeys((1, 2, 3, 4, 6, 7), "met") | {5: "cannot_tell", 8: "cannot_tell"}


@pytest.mark.parametrize(
    ("description", "has_boundary"),
    [
        ("주문번호로 단건 주문의 상태와 결제 정보를 조회합니다. 기간 검색에는 쓰지 않습니다", True),
        ("주문을 취소하고 결제를 환불합니다.\n되돌릴 수 없습니다.\n조회만 필요할 때는 findOrder 를 사용하세요.", True),
        ("배송 전 주문에만 사용합니다.", True),
        ("Looks up one order. Do not use it for date ranges.", True),
        ("Looks up one order. For many, call `list_invoices`.", True),
        ("Returns today's weather. No forecasts.", True),
        ("Returns list prices only.", True),
        ("Gets a quote. Out of scope: customs fees.", True),
        ("현재 재고만 조회합니다.", True),
        ("Lists orders. No arguments. It is read-only.", False),
        ("Finds files when you don't know where they are.", False),
        ("주문을 조회합니다", False),
        ("주문을 취소합니다. 되돌릴 수 없습니다.", False),
        ("주문을 조회합니다. 존재하지 않으면 빈 값을 돌려줍니다.", False),
        ("Deletes the order. This cannot be undone.", False),
        ("Returns the order, or an error if it does not exist. Use order_no from the receipt.", False),
    ],
)
def test_a_boundary_in_korean_or_english(folder, description, has_boundary):
    folder.mcp_tools(handle_order=description)
    assert folder.points()[1] == ("met" if has_boundary else "not_met")


def test_the_four_smells(folder):
    folder.mcp_tools(
        search="Finds matching records in the warehouse index.",
        ask_backend="무엇이든 물어보세요",
        getOrder="주문을 조회합니다",
        find_order="Returns status and payment for one order number.",
        search_orders="Lists orders between two dates.",
        get_invoice="Gets an invoice.",
    )
    folder.write(
        "t.py", "from goppi import tool as t\n@t\ndef book(a, b, c, d, *, e, f=1):\n    'Books a window seat.'"
    )
    assert folder.subjects("catch_all_tool") == ["ask_backend", "search"]
    assert folder.subjects("similar_names") == ["getOrder, find_order"]
    assert folder.subjects("vague_description") == ["getOrder", "get_invoice"]
    assert [(each.subject, each.line) for each in folder.found("too_many_parameters")] == [("book", 3)]
    assert folder.found("too_many_parameters", max_parameters=6) == []


def test_a_point_that_is_not_met_has_file_line_and_fix(folder):
    folder.write("tools.yaml", "tools:\n  get_user: read\n  delete_user:\n    tier: reversible\n")
    point = next(point for point in folder.audit().checklist if point.point == 4)
    assert (point.status, point.file, point.line) == ("not_met", str(folder.root / "tools.yaml"), 4)
    assert "delete_user: irreversible" in point.fix


def test_tools_that_should_not_be_given_rank_before_missing_approvals(folder):
    folder.write("agent-harness/tools.yaml", "tools:\n  drop_table: forbidden")
    folder.agent("dba", "tools: Read, mcp__db__drop_table\npermissionMode: bypassPermissions")
    folder.agent("open", "")
    folder.agent("toolless", "tools: []")
    folder.agent("looker", "tools: Read, Bash")
    folder.agent("git-looker", "tools: Read, Bash(git log:*)")
    ranked = [(each.code, each.subject) for each in folder.audit().findings if each.point in (4, 5)]
    assert ranked == [
        ("forbidden_tool", "dba"),
        ("inherits_every_tool", "open"),
        ("no_permission_prompt", "dba"),
        ("shell_but_no_editor", "looker"),
    ]


def test_permission_rules_that_let_irreversible_calls_through(folder):
    allowed = ["Bash", "Bash(rm:*)", "Bash(git status:*)", "Bash(npm run test:*)", "mcp__mail__send_email", "Read"]
    folder.write(".claude/settings.json", {"permissions": {"allow": allowed}})
    assert folder.subjects("no_permission_prompt") == ["Bash", "Bash(rm:*)", "mcp__mail__send_email"]


def test_switching_the_defaults_off_fails_four_and_seven(folder):
    folder.write("shop.py", GOOD_TOOLS)
    folder.write("agent-harness/harness.yaml", "disable: [tiers, stuck_loop]")
    assert (folder.points()[4], folder.points()[7]) == ("not_met", "not_met")


def test_a_description_that_leaves_retries_to_the_agent(folder):
    folder.mcp_tools(
        fetch_rate="If it times out, try again.",
        fetch_quote="오류가 나면 다시 시도하세요.",
        fetch_stock="On a timeout it will retry automatically.",
    )
    assert folder.subjects("agent_retries") == ["fetch_quote", "fetch_rate"]


def test_sharing_is_grouped_and_ignores_the_reading_basics(folder):
    folder.agent("billing", "tools: Read, Grep, mcp__pay__get_invoice")
    folder.agent("shipping", "tools: Read, Grep, mcp__ship__get_parcel")
    assert folder.points()[8] == "met"
    for name in ("front", "back", "mobile"):
        folder.agent(name, "tools: Read, Write, Edit, Bash")
    assert folder.subjects("shared_tools") == ["back, front, mobile"]


def test_recorded_lists_of_real_servers():
    audit = run_audit(recorded("mcp/server-memory.json"))
    ungated = sorted(each.subject for each in audit.findings if each.code == "ungated_tool")
    assert (audit.tools.total, ungated) == (9, ["delete_entities", "delete_observations", "delete_relations"])
    assert not [each for each in audit.findings if each.code == "catch_all_tool"]


def test_advice_from_traces(project):
    harness = project.load()

    def work(agent, tool, number, result="ok", status="ok"):
        call = {"run_id": "r", "tool_name": tool, "arguments": {"n": number}, "agent_type": agent, "agent_id": agent}
        harness.decide({"event": "pre_tool_use", **call})
        harness.decide({"event": "post_tool_use", **call, "result": f"{result} {number}", "status": status})

    for number in range(10):
        work("writer", "read_archive", number, "x" * 9000)
        work("writer", "get_style", number)
        work("north", "get_weather", number)
        work("south", "get_weather", number)
    work("writer", "get_style", 99, "503 Service Unavailable", "error")
    work("writer", "get_style", 99)
    advice = {each.code: each for each in run_audit(project.root).findings}
    assert "read_archive" in advice["split_agent"].message
    assert advice["merge_agents"].subject == "north, south"
    assert advice["agent_retries"].subject == "get_style"


def test_a_longer_name_is_a_look_alike_only_if_it_is_described_alike():
    audit = run_audit(recorded("mcp/server-filesystem.json"))
    alike = [each.subject for each in audit.findings if each.code == "similar_names"]
    assert alike == ["read_text_file, read_file", "list_directory_with_sizes, list_directory"]


def test_a_reviewer_that_says_it_also_fixes_may_edit(folder):
    for name, text in (("copy-reviewer", "Finds and fixes typos"), ("api-reviewer", "Use after writing code")):
        folder.write(f"agents/{name}.md", f"---\nname: {name}\ndescription: {text}\ntools: Edit\n---\n")
    assert folder.subjects("reader_can_write") == ["api-reviewer"]


def test_a_description_that_sends_or_pays_is_no_safe_tool(folder):
    folder.mcp_tools(
        ping_customer="Sends an email to the customer.",
        settle="고객 계좌로 송금합니다.",
        probe="Sends a GET request.",
        order_status="결제 정보를 조회합니다.",
    )
    assert folder.subjects("tier_too_low") == ["ping_customer", "settle"]
    assert folder.points()[5] == "cannot_tell"
