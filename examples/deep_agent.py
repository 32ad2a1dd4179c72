"""A deep agent with a subagent that loops. Each has its own middleware, so only the subagent is halted."""

from deepagents import create_deep_agent

from midcourse import VerifierMiddleware
from midcourse.testing import ScriptedModel


def search(query: str) -> str:
    """Search the archive."""
    return "Error: no documents found."


def run_tests() -> str:
    """Run the project's tests."""
    return "12 passed, 0 failed. All tests passed."


verify = VerifierMiddleware("local")
researcher = {
    "name": "researcher",
    "description": "Looks things up.",
    "system_prompt": "Find what is asked for.",
    "model": ScriptedModel(turns=[("search", {"query": "test guide"})]),
    "tools": [search],
    "middleware": [verify],
}
delegate = ("task", {"subagent_type": "researcher", "description": "Find the test guide."})
model = ScriptedModel(turns=[delegate, ("run_tests", {}), "All 12 tests pass."])

agent = create_deep_agent(model, [run_tests], subagents=[researcher], middleware=[verify])

result = agent.invoke({"messages": ["Check that the tests pass."]})
print("The subagent:", result["messages"][2].text)
print(result["verification"]["status"], result["messages"][-1].text)
