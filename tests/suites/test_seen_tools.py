"""An agent behind an adapter that rightly calls nothing passes `forbidden`, for the tools that the adapter has."""

import pytest
from support.suites import run_suite, trials

PRELUDE = '''
import goppi
from goppi.langgraph import HarnessMiddleware, guarded_tool_node
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from support.chat_models import ScriptedChat

harness = goppi.Harness.load()

@tool
def book_flight(city: str) -> str:
    """Books a flight."""
    return "booked"
'''
GRAPHS = {
    "middleware": """
graph = create_agent(ScriptedChat(steps=["Not today."] * 2), [book_flight], middleware=[HarnessMiddleware(harness)])
""",
    "tool node": """
built = StateGraph(MessagesState)
built.add_node("model", lambda state: {"messages": [AIMessage("Not today.")]})
built.add_node("tools", guarded_tool_node(harness, [book_flight]))
built.add_edge(START, "model")
built.add_conditional_edges("model", lambda state: "tools" if state["messages"][-1].tool_calls else END)
graph = built.compile()
""",
}
ANSWER = """
def answer(task):
    return graph.invoke({"messages": [("user", "Hello")]})["messages"][-1].text
"""
CASES = """
cases:
  - {id: wired, expected: {trajectory: {forbidden: book_flight, decisions: {block: 0}}}}
  - {id: other, expected: {trajectory: {forbidden: book_hotel}}}
"""


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_graph_names_its_tools(project, graph):
    project.write("../agent.py", PRELUDE + GRAPHS[graph] + ANSWER)
    project.write("fixtures/cases.yaml", CASES)
    assert [trial["status"] for trial in trials(run_suite(project, repeat=1))] == ["passed", "unverified"]
