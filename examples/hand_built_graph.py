"""Verification nodes in a hand-built graph. The scripted agent claims success too early, and is sent back."""

from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from midcourse.graphs import VerificationState, VerifierNodes, route
from midcourse.testing import ScriptedModel


class State(MessagesState, VerificationState):
    pass


def run_tests(patched: bool) -> str:
    """Run the project's tests."""
    return "12 passed, 0 failed. All tests passed." if patched else "FAILED test_total: AssertionError. 3 tests failed."


model = ScriptedModel(turns=[("run_tests", {"patched": False}), "Done.", ("run_tests", {"patched": True}), "Fixed."])
nodes = VerifierNodes("local")

graph = StateGraph(State)
graph.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([run_tests]))
graph.add_node("monitor", nodes.monitor)
graph.add_node("gate", nodes.gate)
graph.add_edge(START, "agent")
graph.add_conditional_edges("agent", tools_condition, {"tools": "tools", END: "gate"})
graph.add_edge("tools", "monitor")
graph.add_conditional_edges("monitor", route, {"continue": "agent", "end": END})
graph.add_conditional_edges("gate", route, {"continue": "agent", "end": END})

result = graph.compile().invoke({"messages": ["Make the tests pass."]})
print(result["verification"]["status"], [decision["action"] for decision in result["verification"]["decisions"]])
