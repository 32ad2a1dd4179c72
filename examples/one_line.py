"""One line verifies a `create_agent` agent. `langgraph dev`, run in this folder, serves it too.

The agent's turns are scripted so that this runs with no key; any chat model can take their place.
"""

import os

from langchain.agents import create_agent

from midcourse import VerifierMiddleware
from midcourse.testing import ScriptedModel


def run_tests() -> str:
    """Run the project's tests."""
    return "12 passed, 0 failed. All tests passed."


model = ScriptedModel(turns=[("run_tests", {}), "All 12 tests pass."])
verifier = os.environ.get("VERIFIER", "local")  # or "openai:gpt-6-luna"

agent = create_agent(model, [run_tests], middleware=[VerifierMiddleware(verifier)])

if __name__ == "__main__":
    verification = agent.invoke({"messages": ["Check that the tests pass."]})["verification"]
    print(verification["status"], [round(score["value"], 2) for score in verification["scores"] if score["value"]])
