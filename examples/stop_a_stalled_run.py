"""A scripted agent tries 500 mirrors, and none works. No step repeats, so only the flat score shows the stall."""

from langchain.agents import create_agent

from midcourse import Policy, VerifierMiddleware
from midcourse.monitors import Repetition, Stall
from midcourse.testing import ScriptedModel


def download(mirror: int) -> str:
    """Download the data set from a mirror."""
    return f"Error: mirror {mirror} refused the connection. The download failed."


model = ScriptedModel(turns=[*[("download", {"mirror": mirror}) for mirror in range(500)], "I could not."])
impatient = Policy(monitors=[Repetition(), Stall(warmup=8, patience=4, window=8)], retries=1)

agent = create_agent(model, [download], middleware=[VerifierMiddleware("local", policy=impatient)])

result = agent.invoke({"messages": ["Download the data set."]})
print(result["verification"]["status"], result["messages"][-1].text)
